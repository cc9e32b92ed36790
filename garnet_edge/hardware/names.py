"""Validation of a design's name and namespace, which are written into C++, Tcl, Verilog and file names."""

import re

DEFAULT_NAME = "myproject"
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
CPP_KEYWORDS = (
    "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|char(8|16|32)_t|class|compl|const|"
    "const_cast|constexpr|continue|decltype|default|delete|do|double|dynamic_cast|else|enum|explicit|export|extern|"
    "false|float|for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or|"
    "or_eq|private|protected|public|register|reinterpret_cast|return|short|signed|sizeof|static|static_assert|"
    "static_cast|struct|switch|template|this|thread_local|throw|true|try|typedef|typeid|typename|typeof|union|"
    "unsigned|using|virtual|void|volatile|wchar_t|while|xor|xor_eq"
)
LIBRARY_NAMES = (
    r"std|hls|main|exit|assert|errno|stdin|stdout|stderr|environ|signgam|linux|unix|half|alloca|offsetof|"
    r"NULL|EOF|FILE|NAN|INFINITY|(s?size|time|clock|u?int\d+)_t|ap_(u?int|u?fixed)(_\w+)?|"
    r"ap_(common|decl|private|shift_reg)|hls_(stream|math)|AP_[A-Z_]+|GARNET_EDGE_\w+"
)
GENERATED_NAMES = (
    r"garnet_edge|(?i:bits|kernels|weights)|CAPACITY|LANES|BEATS|FEATURES|RESULTS|INPUTS|EXPECTED|SATURATION|LOG|"
    r"Saturation|taps|rows_t|channel\d+_word"
)
RESERVED_NAMES = re.compile(f"{CPP_KEYWORDS}|{LIBRARY_NAMES}|{GENERATED_NAMES}")


def validate_identifier(name: str) -> str:
    """Return `name`, or raise ValueError if it cannot name a C++ function or namespace."""
    if not IDENTIFIER.fullmatch(name):
        raise ValueError("must be a C identifier: a letter followed by at most 63 letters, digits and underscores")
    if RESERVED_NAMES.fullmatch(name):
        raise ValueError("is reserved by C++, its libraries or the generated code")
    return name
