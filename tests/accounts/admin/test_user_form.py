from django.contrib.auth.models import Group, User


def test_add_form_creates_staff_user_with_selected_role(superuser_client):
    role, password = Group.objects.get(name="Viewer"), "a long enough phrase"
    superuser_client.post(
        "/admin/auth/user/add/",
        {"username": "new", "password1": password, "password2": password, "groups": role.pk},
    )
    user = User.objects.get(username="new")
    assert user.is_staff and user.check_password(password) and user.has_perm("jobs.view_job")
