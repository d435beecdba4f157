"""Seeds, jobs, threads, processes, executors and progress."""
