"""The queues that workers consume."""

TRANSFER_QUEUE = "transfer"  # Network-bound or disk-bound jobs, which can run for days.
COMPUTE_QUEUE = "compute"  # CPU-bound jobs.
QUICK_QUEUE = "quick"  # Jobs that take seconds, so that a rollback never waits for a free worker.
SWEEP_QUEUE = "sweep"
# Each must have a worker.
QUEUES = (TRANSFER_QUEUE, COMPUTE_QUEUE, QUICK_QUEUE, SWEEP_QUEUE)

SEARCH_QUEUE = "search"  # BLAST searches. A site that offers none needs no worker for it.
ALL_QUEUES = (*QUEUES, SEARCH_QUEUE)
