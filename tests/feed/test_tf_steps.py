import threading

import tensorflow as tf

from shardline.feed.tf.steps import Stepper


def test_each_element_is_stepped_once_in_order_to_the_very_last():
    digits = tf.Variable(0, dtype=tf.int64)
    stepper = Stepper(lambda digit: digits.assign(digits * 10 + digit))
    assert len(list(stepper.run(tf.data.Dataset.range(1, 4), 3))) == 3
    list(stepper.run(tf.data.Dataset.range(7, 10), 2))
    assert int(digits) == 12378


def test_the_next_element_is_taken_during_the_step():
    """The first step cannot end until the second element has been asked for."""
    asked, overlapped = threading.Event(), []

    def make(number):
        if number == 1:
            asked.set()
        return number

    options = tf.data.Options()
    options.autotune.enabled = False
    dataset = tf.data.Dataset.range(2).map(lambda n: tf.numpy_function(make, [n], tf.int64))
    stepper = Stepper(
        lambda _: tf.numpy_function(lambda: overlapped.append(asked.wait(20)), [], [])
    )
    list(stepper.run(dataset.with_options(options), 1))
    assert overlapped == [True]
