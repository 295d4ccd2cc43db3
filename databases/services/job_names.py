"""Names that services share with the job types, which are in the layer above them."""

REPAIR_JOB = "repair"
FLAT_COPY_JOB = "flat"
# The tag of the job types that create a version.
STAGES_VERSION_TAG = "stages version"
# `Job.requested_by` of a job that no user requested.
UNATTENDED_REQUESTER = "nightly"
