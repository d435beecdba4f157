"""Run each as ``python -m benchmarks.NAME``. They print Markdown tables."""
