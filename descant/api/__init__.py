"""The functions that `descant` exports."""
