// The `tessera` command: its flags and its exit status.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "cli/commands.h"
#include "tessera/base/suggest.h"
#include "tessera/tessera.h"

namespace tessera::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

constexpr char kExamples[] = R"(Examples:
  tessera devices
  tessera check --split CPU:0=2
  tessera check --split GPU:0=1GiB,1GiB
  tessera check --emulate-gpus 4x16GiB --split 'GPU:*=2x4GiB'
  tessera plan robot.json --machine robot-devices.json
  tessera plan --split GPU:0=2GiB,8GiB --tf-proto config.pb
  tessera infer resnet50.onnx --split GPU:0=1GiB --dtype bfloat16 --repeat 100
  tessera stats --watch 1s
  tessera check --plugin TPU=/opt/libtpu/libtpu.so
  tessera launch -n 2 -- tessera check --split CPU:0=2
  tessera run --label train --memory 20GiB --sms 96 -- python train.py
  tessera resize train --memory 30GiB

Environment:
  TESSERA_CONFIG is the default CONFIG, and TESSERA_EMULATE_GPUS the default --emulate-gpus.
  TESSERA_REGISTRY names the folder in which the machine's slices are recorded.

Exit status:
  0 for success, 2 for a bad flag or config, 1 for any other failure.
  run ends with its program's status, or with 126 or 127 if it cannot start the program.)";

using Command = absl::Status (*)(const Flags&);

CLI::App* AddCommand(CLI::App& app, const char* name, const char* purpose, Flags& flags,
                     const char* config = "CONFIG") {
  CLI::App* command = app.add_subcommand(name, purpose);
  command->add_option(config, flags.config_path,
                      "A config as JSON or text proto, or TensorFlow's ConfigProto");
  command
      ->add_option("--split", flags.splits,
                   "Split a device: CPU:0=4, GPU:0=2GiB,8GiB or GPU:*=2x25%")
      ->allow_extra_args(false)
      ->type_name("DEVICE=SLICES");
  command->add_option("--visible", flags.visible, "Hide all accelerators but these: GPU:0,GPU:2")
      ->type_name("LIST");
  command->add_flag("--growth", flags.growth, "Turn memory growth on for GPUs that are not split");
  command
      ->add_option("--emulate-gpus", flags.emulate_gpus,
                   "Use emulated GPUs in place of real ones: 4x16GiB")
      ->type_name("SIZES");
  command
      ->add_option("--plugin", flags.plugins,
                   "Load a PJRT plug-in as a type of device: XLA_GPU=xla_cuda_plugin.so")
      ->allow_extra_args(false)
      ->type_name("TYPE=PATH[,NAME=VALUE...]");
  command->add_flag("--json", flags.json, "Print only JSON");
  return command;
}

void AddProgramAndBudgets(CLI::App& command, Flags& flags) {
  Budgets& budgets = flags.budgets;
  command.add_option("--label", budgets.label, "A name for stats and resize")->type_name("NAME");
  command.add_option("--memory", budgets.memory, "The limit of GPU memory: 20GiB or 25%")
      ->type_name("SIZE");
  command.add_option("--reserve", budgets.reserve, "How much of it is set aside; by default all")
      ->type_name("SIZE");
  command.add_option("--sms", budgets.sms, "SMs for it alone")->check(CLI::Range(1, 1 << 16));
  command.add_option("--cores", budgets.cores, "Cores to pin it to: 0-3,8")->type_name("LIST");
  command.add_option("--gpu", budgets.gpu, "The card, as `devices` numbers them (default 0)")
      ->check(CLI::Range(0, kMaxDevices));
  command.add_option("PROGRAM", flags.program, "After --, the program and its arguments");
}

CLI::App* AddInfer(CLI::App& app, Flags& flags) {
  CLI::App* infer =
      AddCommand(app, "infer", "Run an ONNX model in a slice, and time it", flags, "--config");
  infer->add_option("MODEL", flags.model_path, "An .onnx file")->required();
  infer
      ->add_option("--inputs", flags.inputs_path, "A safetensors file; by default they are made up")
      ->type_name("FILE");
  infer->add_option("--outputs", flags.outputs_path, "Save them as safetensors")->type_name("FILE");
  infer->add_option("--device", flags.device, "A name or label; by default the first GPU or CPU")
      ->type_name("NAME");
  infer->add_option("--dtype", flags.dtype, "Convert the model's float32")
      ->check(CLI::IsMember({"float32", "float16", "bfloat16"}));
  infer->add_option("--repeat", flags.repeat, "Time this many calls, after two to warm up")
      ->check(CLI::Range(1, 10'000'000));
  return infer;
}

std::map<const CLI::App*, Command> DefineCommands(CLI::App& app, Flags& flags) {
  CLI::App* devices = AddCommand(app, "devices", "List the physical devices", flags);
  CLI::App* plan = AddCommand(
      app, "plan", "Show the logical devices that a config gives, allocating nothing", flags);
  plan->add_option("--machine", flags.machine_path,
                   "Plan for the machine that `devices --json` described")
      ->type_name("FILE")
      ->excludes("--emulate-gpus");
  plan->add_option_function<std::string>(
          "--tf-proto", [&](const std::string& path) { flags.tf_proto = path; },
          "Write TensorFlow's ConfigProto: binary to FILE.pb, else text; without FILE, print it")
      ->expected(0, 1)
      ->type_name("[FILE]");
  CLI::App* check = AddCommand(
      app, "check", "Start the devices, all-reduce across them, and verify the values", flags);
  CLI::App* infer = AddInfer(app, flags);
  CLI::App* stats = AddCommand(
      app, "stats", "Show telemetry, the processes on each card, and pool counters", flags);
  stats->add_option("--watch", flags.watch, "Repeat at this interval: 1s")->type_name("INTERVAL");
  stats->add_option("--samples", flags.samples, "With --watch, stop after this many")
      ->check(CLI::PositiveNumber)
      ->needs("--watch");
  stats->add_flag("--csv", flags.csv, "Print CSV")->excludes("--json");
  stats->add_flag("--prometheus", flags.prometheus, "Print Prometheus metrics")
      ->excludes("--json", "--csv");
  CLI::App* cluster =
      app.add_subcommand("cluster", "Show which launcher is detected, and from which variables");
  cluster->add_flag("--json", flags.json, "Print only JSON");
  for (CLI::App* command : {cluster, check}) {
    command
        ->add_option("--launcher", flags.launcher, "Choose one by hand: kubeflow, none, slurm, ...")
        ->type_name("NAME");
  }
  CLI::App* launch = app.add_subcommand("launch", "Start ranks of a program on this host");
  launch->add_option("-n", flags.ranks, "The number of ranks")
      ->required()
      ->check(CLI::Range(1, 1024));
  launch
      ->add_option_function<int>(
          "--grace", [&flags](int seconds) { flags.grace = std::chrono::seconds(seconds); },
          "Seconds that the ranks have to save and end after a signal (default 30)")
      ->check(CLI::Range(0, 86400));
  AddProgramAndBudgets(*launch, flags);
  CLI::App* run = app.add_subcommand("run", "Run any program in a slice of the machine");
  AddProgramAndBudgets(*run, flags);
  run->positionals_at_end();
  CLI::App* resize = app.add_subcommand("resize", "Change the memory limit of a live slice");
  resize->add_option("LABEL", flags.budgets.label, "The slice, as `stats` shows it")->required();
  resize->add_option("--memory", flags.budgets.memory, "The new limit: 30GiB or 25%")
      ->required()
      ->type_name("SIZE");
  resize->add_option("--pid", flags.pid, "Its process, if several have that label");
  return {{devices, Devices}, {plan, ShowPlan},       {check, Check},
          {stats, Stats},     {cluster, ShowCluster}, {launch, Launch},
          {run, Run},         {resize, Resize},       {infer, Infer}};
}

// Returns the index of the "--" before the program of `run` or `launch`, or else argc. CLI11 must
// not see the program's arguments, because it would split "[a,b]" in two.
int FindProgram(int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command != "run" && command != "launch") return argc;
  return static_cast<int>(std::find(argv, argv + argc, std::string_view("--")) - argv);
}

int Fail(int exit_status, std::string_view message) {
  std::fprintf(stderr, "tessera: %.*s\n", static_cast<int>(message.size()), message.data());
  return exit_status;
}

// The error message for the first argument that CLI11 did not recognize.
std::string ExplainExtra(const CLI::App& app) {
  const std::string word = app.remaining(true).front();
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  std::vector<std::string> choices;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : command.get_options()) {
      if (option->nonpositional()) choices.push_back(option->get_name());
    }
    return "unknown flag " + internal::Quoted(word) + ". " +
           internal::Suggest(word.substr(0, word.find('=')), choices);
  }
  if (&command != &app) {
    const bool infers = command.get_name() == "infer";
    return "unexpected " + internal::Quoted(word) +
           (infers ? ". Give one MODEL, and a config with --config."
                   : ". Give one CONFIG at most.");
  }
  for (const CLI::App* known : app.get_subcommands(nullptr)) choices.push_back(known->get_name());
  return "unknown command " + internal::Quoted(word) + ". " + internal::Suggest(word, choices);
}

int Main(int argc, char** argv) {
  CLI::App app("Splits GPUs and CPUs into virtual devices with enforced budgets.", "tessera");
  app.set_version_flag("--version", "tessera " + std::string(kVersion));
  app.get_formatter()->enable_footer_formatting(false);
  app.require_subcommand(0, 1);
  Flags flags;
  const std::map<const CLI::App*, Command> commands = DefineCommands(app, flags);
  // Set last, or every command would inherit it.
  app.footer(kExamples);
  const int own_words = FindProgram(argc, argv);
  try {
    app.parse(own_words, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    if (!app.remaining(true).empty()) return Fail(kBadInput, ExplainExtra(app));
    return Fail(kBadInput, std::string(error.what()) + ". Run tessera --help for examples.");
  }
  if (app.get_subcommands().empty()) return Fail(kBadInput, "name a command.\n" + app.help());
  if (own_words < argc) {
    // A "--" after the program's name is one of the program's own arguments.
    const int first = flags.program.empty() ? own_words + 1 : own_words;
    flags.program.insert(flags.program.end(), argv + first, argv + argc);
  }
  const Command command = commands.at(app.get_subcommands().front());
  if ((command == Run || command == Launch) && flags.program.empty()) {
    return Fail(kBadInput, "PROGRAM is required. Put it after --, with its arguments.");
  }
  const absl::Status status = command(flags);
  if (status.ok()) return 0;
  return Fail(absl::IsInvalidArgument(status) ? kBadInput : kFailure, status.message());
}

}  // namespace
}  // namespace tessera::cli

int main(int argc, char** argv) { return tessera::cli::Main(argc, argv); }
