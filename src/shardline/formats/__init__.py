"""Arrow and TFRecord files, and conversions between Arrow's values and other forms."""
