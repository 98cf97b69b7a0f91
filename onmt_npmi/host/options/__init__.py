"""Our YAML keys, and the checks that a config passes before training starts."""
