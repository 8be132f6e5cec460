"""Many runs on Ray Tune: a search over settings, and a comparison over seeds."""
