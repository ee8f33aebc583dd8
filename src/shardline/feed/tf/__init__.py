"""The feed as a tf.data dataset, and the feed of TFRecord files."""
