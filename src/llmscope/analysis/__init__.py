"""One module per question, each with `run(job, request)`, which yields typed events and never prints."""
