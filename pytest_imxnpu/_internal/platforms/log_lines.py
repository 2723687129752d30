"""The lines that runtimes, delegates, drivers and NXP's tools print, and what each means. A new line is a new row.

Patterns are matched against the log with all whitespace taken out, so a line that a terminal wrapped still
matches. Spaces in a pattern are only for the reader, and a newline stands where a new message starts.
Texts may use the pattern's named groups. An error fails every assertion of its run: when in doubt, warn.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..findings import Blame, Severity


class Meaning(NamedTuple):
    code: str
    severity: Severity
    blame: Blame


@dataclass(frozen=True, eq=False)
class Line:
    pattern: str
    meaning: Meaning
    message: str
    cause: str = ""
    next_step: str = ""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern.replace(" ", ""))


class Aftermath(Line):
    """A general error that the runtime prints after a driver's own. Alone, it is all there is to go by."""


def _harmless(pattern: str, message: str) -> Line:
    return Line(pattern, Meaning("harmless", "note", "stack"), f"Harmless: {message}")


_HASH = "0[xX](?P<{}>[0-9a-fA-F]{{1,8}})"
_MISMATCH = "(?i: microcode version mismatch)"
_GARBAGE = "The converter does not match the board's driver and firmware. The model returns garbage, fast."
_RECONVERT = "Convert the model with the converter of the board's BSP or Neutron SDK; `imxnpu doctor` names it."
_DOCTOR = "Run `imxnpu doctor`: if its known-good model fails too, the stack is at fault."
_COUNTS = r"(?: delegate)?: (?P<taken>{}) nodes delegated out of (?P<nodes>\d{{1,6}}) nodes"
_NODE_FAILED = r"Node number (?P<node>\d{{1,6}}) \((?P<operator>{})\) failed to (?P<phase>invoke|prepare)"
_NPU_DELEGATE = "(?P<delegate>Neutron|Ethosu)Delegate"

# Where two rows match the same text, the earlier one wins.
LINES = (
    # Neutron
    Line(
        rf"{_MISMATCH}! {_HASH.format('model_microcode')} \(expected {_HASH.format('driver_microcode')}\)",
        Meaning("microcode-mismatch", "error", "stack"),
        "The model has the Neutron microcode {model_microcode}, and the driver expects {driver_microcode}.",
        _GARBAGE,
        _RECONVERT,
    ),
    Line(
        rf"{_MISMATCH}! Neutron Driver is (?P<driver>[\w.+-]{{1,40}}?) but model converted with "
        rf"(?P<converter>[\d.]{{5,14}})-{_HASH.format('model_microcode')}",
        Meaning("microcode-mismatch", "error", "stack"),
        "The model comes from Neutron converter {converter}, with microcode {model_microcode}, "
        "and the driver is {driver}.",
        _GARBAGE,
        _RECONVERT,
    ),
    Line(
        _MISMATCH,
        Meaning("microcode-mismatch", "error", "stack"),
        "The Neutron driver says that the model was converted for another microcode version.",
        _GARBAGE,
        _RECONVERT,
    ),
    Line(
        "corrupted microcode",
        Meaning("microcode-mismatch", "error", "stack"),
        "The Neutron driver cannot read the model's microcode.",
        "The file is damaged, or its converter is of another generation than the driver.",
        _RECONVERT,
    ),
    Line(
        "Failed to open the device",
        Meaning("delegate-unavailable", "error", "stack"),
        "The driver could not open the NPU.",
        "The device node, such as /dev/neutron0, is missing, closed to this user, or not passed into the container.",
        "Run `imxnpu doctor`: it checks the node and its permissions.",
    ),
    Line(
        "Failed to (?:alloc dram|mmap neutron dma|alloc ethos_u) buffer",
        Meaning("invoke-failed", "error", "stack"),
        "The NPU driver could not get memory for the model.",
        "The contiguous memory pool (CMA) is too small, or other programs hold it.",
        "Check CmaFree in /proc/meminfo. Stop other users of it, or boot with a larger pool.",
    ),
    Line(
        "Failed to (?:load neutron kernel|run neutron inference)|ioctl failed: NEUTRON_IOCTL_",
        Meaning("invoke-failed", "error", "stack"),
        "The Neutron driver failed to run the model.",
        "The firmware is missing, has hung, or does not match the kernel's driver or the converter.",
        f"Read `dmesg`. {_DOCTOR}",
    ),
    Line(
        r"(?:neutronRC|err) != ENONE|internal fault code=\d",
        Meaning("invoke-failed", "error", "stack"),
        "The Neutron driver returned an error to the delegate.",
        "Most often a converter, driver and firmware that are not from one build.",
        _DOCTOR,
    ),
    Line(
        r"Neutron delegate version: v[\d.]{1,12}-(?P<delegate_commit>[0-9a-f]{8})",
        Meaning("delegate-version", "note", "stack"),
        "The Neutron delegate is build {delegate_commit}. This is not the microcode's hash.",
    ),
    _harmless(
        r"Booting fw image (?:NeutronFirmware|ethosu_firmware)", "the NPU's firmware starts on use, and after a rest."
    ),
    # Ethos-U
    Line(
        "Failed to create ethos_u driver",
        Meaning("delegate-unavailable", "error", "stack"),
        "The Ethos-U delegate could not open the NPU.",
        "/dev/ethosu0 is missing, or only root may open it.",
        "Run `imxnpu doctor`: it checks the node and its permissions.",
    ),
    Line(
        "Unsupported vela compiled model",
        Meaning("invoke-failed", "error", "model"),
        "The Ethos-U delegate refused the compiled model.",
        "It claimed operators that Vela left on the CPU, or the file comes from a Vela that it does not know.",
        "Convert the model with the board's own Vela.",
    ),
    Line(
        "Failed to build model,",
        Meaning("conversion-failed", "error", "stack"),
        "The Ethos-U delegate could not compile the model on the board.",
        "The model was not converted beforehand, and the board's Vela failed on it.",
        "Convert it beforehand, with `imxnpu convert MODEL --for imx93`.",
    ),
    Line(
        "Ethos_u inference failed|Failed to invoke ethos_u op",
        Meaning("invoke-failed", "error", "stack"),
        "The Ethos-U did not finish an inference.",
        "Its firmware on the Cortex-M33 is not running or has hung, or the delegate's timeout is too short.",
        _DOCTOR,
    ),
    Line(
        "NPU (?:config|arch) mismatch",
        Meaning("wrong-target", "error", "config"),
        "The Ethos-U firmware says that the model was compiled for another NPU.",
        "Arm's Vela builds for the Ethos-U55 unless told otherwise.",
        "Convert it again with --accelerator-config ethos-u65-256.",
    ),
    Line(
        "Fast memory area too small",
        Meaning("wrong-target", "error", "config"),
        "The model needs more fast memory than the Ethos-U has.",
        "Arm's Vela sets no limit on it, and the i.MX 93 has 384 KiB.",
        "Convert it again with --arena-cache-size 393216.",
    ),
    # VX
    Line(
        "Failed to verify graph",
        Meaning("invoke-failed", "error", "stack"),
        "The VX driver could not compile the graph.",
        "The GPU was busy, as with a display, during the first inference; or a cached graph is of another model; "
        "or the driver lacks a case of some operator.",
        "Run one inference before the display starts, and clear the graph cache. If it stays, try a newer BSP.",
    ),
    Line(
        "Failed to run graph|compile to binary failed",
        Meaning("invoke-failed", "error", "stack"),
        "The VX driver failed to run the graph.",
        "A fault in the driver, too little contiguous memory, or a cached graph of another model.",
        f"Clear the graph cache. {_DOCTOR}",
    ),
    Line(
        "Map axis failed",
        Meaning("crash", "error", "stack"),
        "The VX driver aborted on an assertion.",
        "Its layout inference cannot handle the axis of some operator in this model.",
        "Try a newer BSP, or export the model without that operator.",
    ),
    _harmless(
        "Fallback unsupported op 32 to TfLite",
        "a custom operator, such as SSD post-processing, stays on the CPU. The rest can still run on the NPU.",
    ),
    Line(
        r"Fallback unsupported op (?P<operator_code>\d{1,4}) to TfLite",
        Meaning("cpu-operator", "note", "model"),
        "VX does not have the builtin operator with code {operator_code}, which stays on the CPU.",
        next_step="`imxnpu inspect MODEL --for imx8mp` names it, and gives its share of the work.",
    ),
    _harmless("default layout inference pass", "VX says this while it compiles a graph, in healthy runs too."),
    _harmless(r"(?:Vx|Ethosu) delegate: \w{1,30}? set to", "the delegate lists its options."),
    # The runtime
    Line(
        _NPU_DELEGATE + _COUNTS.format("0"),
        Meaning("not-delegated", "warning", "model"),
        "The {delegate} delegate took none of {nodes} nodes, so they run on the CPU.",
        "The model was not converted for this NPU, or is not quantized.",
        "Run `imxnpu inspect MODEL --for PLATFORM` to see why.",
    ),
    Line(
        _NPU_DELEGATE + _COUNTS.format(r"[1-9]\d{0,5}"),
        Meaning("delegated", "note", "model"),
        "The {delegate} delegate took {taken} of {nodes} nodes. That is not the NPU's share of the work: "
        "a converter fuses many operators into one node.",
    ),
    Line(
        "all previously applied delegates are reverted",
        Meaning("not-delegated", "warning", "model"),
        "TFLite undid every delegate, so all of the model runs on the CPU, whatever the lines before say.",
        "XNNPACK failed on the operators that were left to the CPU.",
        "The lines before this one say which. Export the model without them, or switch XNNPACK off.",
    ),
    Aftermath(
        r"Encountered unresolved custom op: (?P<operator>ethos-u|NeutronGraph|NeutronOp|vsi-npu)",
        Meaning("delegate-unavailable", "error", "config"),
        "Nothing took the model's NPU operator, {operator}.",
        "The model ran without its delegate, or on a board with another NPU.",
        "Load the delegate that the model was converted for.",
    ),
    Line(
        r"Encountered unresolved custom op: (?P<operator>[\w-]{1,60})|Select TensorFlow op\(s\)",
        Meaning("invoke-failed", "error", "model"),
        "The model has a custom or TensorFlow operator that the board's runtime lacks.",
        next_step="Export it with TFLite's builtin operators only.",
    ),
    Line(
        "Didn't find op for builtin opcode",
        Meaning("invoke-failed", "error", "model"),
        "The model has an operator, or a version of one, that the board's runtime lacks.",
        "It was exported by a newer TensorFlow than the BSP's TFLite.",
        "Export it with the TensorFlow version of the BSP.",
    ),
    Aftermath(
        _NODE_FAILED.format(r"\w{0,20}Delegate"),
        Meaning("invoke-failed", "error", "stack"),
        "The delegate's part of the model, node {node}, failed to {phase}.",
        "The lines before this one usually say why.",
        _DOCTOR,
    ),
    Aftermath(
        _NODE_FAILED.format(r"[\w-]{1,60}"),
        Meaning("invoke-failed", "error", "model"),
        "Node {node} of the model, {operator}, failed to {phase} on the CPU.",
        "The runtime does not take this operator with these types or shapes. The lines before this one say which.",
        "Export the model with the TensorFlow version of the BSP, or without that operator.",
    ),
    Aftermath(
        r"Failed to (?:apply \w{1,20}? delegate|load delegate from)|delegate\.so: cannot open shared object file",
        Meaning("delegate-unavailable", "error", "stack"),
        "The delegate could not be loaded or applied.",
        "Its library is missing, an option is wrong, or it was built for another runtime.",
        "Check the path and the options, then run `imxnpu doctor`.",
    ),
    # NXP's tools, and the shell that ran them
    Line(
        "the model graph will not be executed by the delegate",
        Meaning("not-delegated", "warning", "model"),
        "The delegate took no part of the model, so it runs on the CPU.",
        "The model was not converted for this NPU, or is not quantized.",
        "Run `imxnpu inspect MODEL --for PLATFORM` to see why.",
    ),
    Line(
        "EXTERNAL delegate, and the model graph will be (?P<extent>completely|partially) executed by the delegate",
        Meaning("delegated", "note", "model"),
        "The model is {extent} executed by the delegate. That says nothing of its outputs, or of its speed.",
    ),
    Line(
        "Disallowed CPU fallback detected",
        Meaning("cpu-fallback", "error", "model"),
        "Part of the model stays on the CPU, which --require_full_delegation forbids.",
        next_step="Run `imxnpu inspect MODEL --for PLATFORM` to see which part.",
    ),
    Line(
        r"Unconsumed cmdline flags: (?P<flag>-{0,2}\w{1,60})",
        Meaning("ignored-flag", "warning", "config"),
        "The tool ignored {flag} and ran without it, so its figures are not those that were asked for.",
        "The flag is mistyped, or this release of the tool lacks it.",
        "Correct it and run again.",
    ),
    Line(
        r"Inference timings in us: Init: [\d.e+]{1,20}, First inference: (?P<first_us>[\d.e+]{1,20}), "
        r"Warmup \(avg\): [\d.e+]{1,20}, Inference \(avg\): (?P<mean_us>\d[\d.]{0,20}(?:e\+\d\d)?)",
        Meaning("timing", "note", "model"),
        "An inference took {mean_us} on average, and the first {first_us}.",
    ),
    Aftermath(
        "Benchmarking failed",
        Meaning("invoke-failed", "error", "stack"),
        "benchmark_model could not run the model.",
        "The lines before this one usually say why.",
        _DOCTOR,
    ),
    Line(
        r"Segmentation fault|Aborted \(core dumped\)|double free or corruption|free\(\): double free",
        Meaning("crash", "error", "stack"),
        "The process crashed.",
        "A bug in the delegate or driver, a converter that does not match them, or two delegates in one process.",
        _DOCTOR,
    ),
    Line(
        r"ERROR: (?![^\n]{0,200}Node number)[^\n]{0,200}?(?:not support|n't support)",
        Meaning("cpu-operator", "note", "model"),
        "Some operators were refused. Despite the word ERROR, a delegate just leaves those to the CPU.",
    ),
    _harmless(r"prctl\(PR_SVE_GET_VL\) failed", "the CPU has no SVE, and nothing needs it."),
    _harmless(
        "Created TensorFlow Lite XNNPACK delegate for CPU",
        "XNNPACK runs what is on the CPU. It does not mean that the NPU is unused.",
    ),
)
