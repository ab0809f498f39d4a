"""Names under which formats without attributes of their own offer what they know."""

CONFIG = "model_config"  # the name that Keras itself uses in HDF5
FOLDER_CONFIG = "config"  # the config.json of a Hugging Face folder
CLASS = "class"  # of a pickled object, which is shown as a group
METADATA = "metadata"
VARIABLE_NAME = "variable_name"
STATE_OF = "state_of"  # whose a variable is, by the object graph: one of the next three
MODEL, OPTIMIZER, AVERAGE = "model", "optimizer", "moving average"
SIGNATURES = "signatures"
NODES = "nodes"
VARIABLES = "variables"
STORED_NAME = "stored_name"  # on a tensor whose name could not be its path
COLUMNS = "columns"
TYPE_MARK = "dtype"  # with which Keras names a type that HDF5 lacks
