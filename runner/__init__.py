"""Where bytes come from: following logs, launching jobs, sampling GPUs."""
