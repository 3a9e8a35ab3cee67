"""What commands have in common: option groups, and the way they talk to the user.

A decorator such as `reading_options` adds its flags to a command and hands them over as one
object. Nothing here imports a numerical library until it is called.
"""

from dclassify.cli.shared.cluster import Cluster, cluster_options
from dclassify.cli.shared.functions import function_or_text
from dclassify.cli.shared.loading import (
    function_option,
    load_model,
    load_models,
    save_model,
    unmatched_option,
    write_model_report,
)
from dclassify.cli.shared.messages import note, note_resumption, suggestion
from dclassify.cli.shared.models import ModelChoice, model_options
from dclassify.cli.shared.output import (
    check_writable,
    json_option,
    print_json,
    print_table,
    report_option,
)
from dclassify.cli.shared.reading import Reader, reading_options
from dclassify.cli.shared.targets import Problem, Targets, target_options

__all__ = [
    "Cluster",
    "ModelChoice",
    "Problem",
    "Reader",
    "Targets",
    "check_writable",
    "cluster_options",
    "function_option",
    "function_or_text",
    "json_option",
    "load_model",
    "load_models",
    "model_options",
    "note",
    "note_resumption",
    "print_json",
    "print_table",
    "reading_options",
    "report_option",
    "save_model",
    "suggestion",
    "target_options",
    "unmatched_option",
    "write_model_report",
]
