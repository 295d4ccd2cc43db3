"""Installs the audit hook in every Python subprocess of a test. This directory is on their PYTHONPATH."""

import sys

from loopback_only import reject_external_hosts

sys.addaudithook(reject_external_hosts)
