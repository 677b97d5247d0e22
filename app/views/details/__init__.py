"""The tabs under the matrix, each about the selected cells."""
