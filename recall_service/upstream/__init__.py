"""Reading a memory made by Hugging Face's `funes`, which this project calls upstream. Nothing here writes to one."""
