"""The model file's container, and the codecs for what goes in it. They know no learner."""
