"""Chats, read as the summariser reads them."""

import dataclasses

import tensorflow as tf

from nli_layers.tasks.summaries.chats import ChatFormat
from nli_layers.tasks.summaries.sentences import read_sentences

FORM = ChatFormat(80, 400, True, True, asker_tags=[], answerer_tags=[])


def form(**changes):
    return dataclasses.replace(FORM, **changes)


def sentences_of(*answers, question="", **changes):
    questions = tf.constant([question] * len(answers))
    return read_sentences(questions, tf.constant(answers), form(**changes))


def quotable(*answers, **keywords):
    sentences = sentences_of(*answers, **keywords)
    return sentences.only(sentences.quotable)


def texts(tensor):
    return [text.decode() for text in tensor.numpy()]
