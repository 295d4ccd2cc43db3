"""Django database backends on which a suspended process cannot block the others indefinitely."""
