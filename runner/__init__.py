"""All input and output: following logs, launching and listing jobs, saving runs, and the probe inside a job."""
