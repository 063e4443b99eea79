"""Many runs at once: Hydra sweeps and Optuna searches."""
