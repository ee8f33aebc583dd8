"""`per_row`: a row that an earlier result holds does not reach the function again."""
