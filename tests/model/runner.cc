#include "tests/model/runner.h"

#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "tests/model/machine.h"
#include "tests/model/model.h"
#include "tests/support/product.h"

namespace polydev::test::model {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view kComplaintMark = "\nWRONG: ";
constexpr std::string_view kBlocked = "the last step did not return";

void Print(const std::string& text) {
  (void)std::fputs(text.c_str(), stdout);
  (void)std::fflush(stdout);
}

// SIGALRM ends the process unless this is called again in time.
void RestartWatchdog(milliseconds patience) {
  const itimerval timer = {.it_value = {patience.count() / 1000, patience.count() % 1000 * 1000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

std::string DescribeAnswer(const Answer& answer, const std::string& message) {
  if (answer.errors != 0) return " -> " + std::to_string(answer.errors) + " errors: " + message;
  if (answer.status[0] == POLYDEV_NOT_READY) return " -> not ready";
  if (answer.status[0] != POLYDEV_OK) return " -> " + message;
  if (!answer.ok()) return " -> for the second rank, " + message;
  return answer.words.empty() ? "" : " -> " + std::to_string(answer.words[0]);
}

void SetVariables(const Platform& platform, const Program& program) {
  Use(platform);
  if (!program.faults.empty()) SetEnv("POLYDEV_SIM_FAULTS", program.faults);
  SetEnv("POLYDEV_SIM_DELAY", program.delay);
  SetEnv("POLYDEV_SIM_SEED", std::to_string(program.seed));
}

void CheckPluginRules(const Platform& platform) {
  for (const std::string& place : platform.places) {
    if (place.starts_with("sim") && SimCount(Device(place), "violations") != 0)
      throw Breach("the core broke a rule of the plugin ABI on " + place);
  }
}

// It leaves through _exit, so that a program that fails needs no orderly end.
[[noreturn]] void RunHere(const Platform& platform, const Program& program, milliseconds patience) {
  std::optional<Machine> machine;
  try {
    SetVariables(platform, program);
    machine.emplace(platform, program);
    Model model(platform, !program.faults.empty());
    const auto take = [&](const Step& step, bool in_epilogue) {
      if (!model.Admits(step)) return;
      Print((in_epilogue ? "\n  finally " : "\n  ") + Describe(step, platform));
      RestartWatchdog(patience);
      const Answer answer = machine->Execute(step);
      Print(DescribeAnswer(answer, machine->message()));
      model.Apply(step, answer);
    };
    for (const Step& step : program.steps) take(step, false);
    for (const Step& step : Epilogue(platform)) take(step, true);
    for (const auto& [function, calls] : machine->calls()) model.CheckCalls(function, calls);
    Print("\n  finally release everything");
    machine.reset();
    CheckPluginRules(platform);
  } catch (const std::exception& error) {
    Print(std::string(kComplaintMark) + error.what());
  }
  _exit(0);
}

// The epilogue's steps are noise, unless the last of them is the one that went wrong.
std::string WithoutPassedEpilogue(const std::string& transcript) {
  const size_t first = transcript.find("\n  finally ");
  if (first == std::string::npos) return transcript;
  return transcript.substr(0, first) + "\n  ..." +
         transcript.substr(transcript.rfind("\n  finally "));
}

bool AreOfOneKind(std::string one, std::string other) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::erase_if(one, is_digit);
  std::erase_if(other, is_digit);
  return one == other;
}

}  // namespace

Verdict Run(const Platform& platform, const Program& program, milliseconds patience) {
  const Outcome child = Fork([&] { RunHere(platform, program, patience); });
  const size_t mark = child.out.find(kComplaintMark);
  Verdict verdict = {.transcript = WithoutPassedEpilogue(child.out.substr(0, mark))};
  if (!child.err.empty()) verdict.transcript += "\nIts error output:\n" + child.err;
  if (mark != std::string::npos) {
    verdict.complaint = child.out.substr(mark + kComplaintMark.size());
  } else if (child.status == 128 + SIGALRM) {
    verdict.complaint = kBlocked;
  } else if (child.status != 0) {
    verdict.complaint = "the process ended with status " + std::to_string(child.status);
  }
  return verdict;
}

Verdict Shrink(const Platform& platform, Program program, Verdict verdict, milliseconds budget) {
  const auto deadline = std::chrono::steady_clock::now() + budget;
  // Each candidate that is still blocked costs this long. A mistake only spoils the shrinking.
  const milliseconds patience(verdict.complaint == kBlocked ? 400 : 3000);
  size_t chunk = program.steps.size() / 2;
  while (chunk > 0) {
    const size_t length = program.steps.size();
    for (size_t end = length; end >= chunk; end -= chunk) {
      if (std::chrono::steady_clock::now() > deadline) return verdict;
      Program shorter = program;
      const auto last = shorter.steps.begin() + static_cast<ptrdiff_t>(end);
      shorter.steps.erase(last - static_cast<ptrdiff_t>(chunk), last);
      Verdict its = Run(platform, shorter, patience);
      if (!AreOfOneKind(its.complaint, verdict.complaint)) continue;
      program = std::move(shorter);
      verdict = std::move(its);
    }
    if (chunk > 1 || program.steps.size() == length) chunk /= 2;
  }
  return verdict;
}

}  // namespace polydev::test::model
