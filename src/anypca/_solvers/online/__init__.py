"""Online learners. Their states are immutable, so a step that fails changes nothing."""
