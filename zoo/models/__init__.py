"""Model definitions, one file a family. `zoo.models.catalogue` finds them by name."""
