"""Who is speaking."""

# Control characters that open a turn. None survives in a user's text. A role's id is its code.
ASKER, ANSWERER, OWNER = "\x01", "\x02", "\x03"
ROLE_COUNT = 4
# What `explain` calls each, by id.
SPEAKERS = ("", "question", "answerer", "asker")
