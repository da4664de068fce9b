"""CSV and TSV files: tables of weights, matrices and edge lists."""
