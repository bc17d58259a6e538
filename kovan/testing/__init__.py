"""Tests of workflows, which run offline."""
