"""zpolicy as a LeRobot plugin. Importing it registers the policy type `zpolicy`."""

from .configuration_zpolicy import ZPolicyConfig

__all__ = ["ZPolicyConfig"]
