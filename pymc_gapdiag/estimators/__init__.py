"""One module per method, and the planner that spends δ, budget and time on them."""
