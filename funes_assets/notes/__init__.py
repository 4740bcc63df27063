"""Writing notes and publishing skills. Their reading halves are in `recall_service`."""
