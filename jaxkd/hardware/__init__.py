"""Devices, hosts, and the tuning of a process."""
