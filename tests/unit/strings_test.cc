#include "proto/base/strings.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "proto/base/shell.h"
#include "proto/framing.h"
#include "proto/wire.pb.h"
#include "toolchains/diagnostics.h"

namespace archmux {
namespace {

Strings find_diagnostics(std::string_view output) {
  Strings found;
  for (const DiagnosticFragment& fragment : split_diagnostics(output)) {
    if (fragment.kind == DiagnosticFragment::Kind::kDiagnostic) found.emplace_back(fragment.text);
  }
  return found;
}

TEST(Diagnostics, DiagnosticIncludesContextExcerptAndNotes) {
  std::string gcc =
      "In file included from k.cu:1:\nh.h:2: \x1b[01;35m\x1b[Kwarning: \x1b[m\x1b[K\"A\" redefined\n"
      "    2 | #define A 2\n      |\nh.h:1: note: it was defined here\n";
  std::string edg = "k.cu(1): warning #177-D: variable \"u\" was never referenced\n  int u;\n      ^\n\n";
  EXPECT_THAT(find_diagnostics(gcc + "ptxas info    : 0 bytes gmem\n" + edg + "Remark: use -diag-suppress\n"),
              testing::ElementsAre(gcc, edg));
}

RC_GTEST_PROP(Diagnostics, FragmentsConcatenateToTheInput, ()) {
  auto part = rc::gen::element<std::string>("a: warning: w", "b: note: n", "In file included from c", " ",
                                            "^", "\n", "\n", "\x1b[", "Remark: ", "ptxas info");
  std::string text = join(*rc::gen::container<Strings>(part), "");
  std::string joined;
  for (const DiagnosticFragment& fragment : split_diagnostics(text)) joined += fragment.text;
  RC_ASSERT(joined == text);
}

TEST(Shell, DetectsExpansions) {
  auto words = split_shell_words(R"(cc "a b"'$c' "$D" $E \$f)").value();
  ASSERT_EQ(words.size(), 5);
  EXPECT_EQ(words[1].value, "a b$c");
  EXPECT_TRUE(!words[1].expands && words[2].expands && !words[2].multiplies && words[3].multiplies);
  EXPECT_FALSE(words[4].expands);
  for (const char* compound : {"a | b", "a; b", "a > b", "a \"b", "a #b"})
    EXPECT_FALSE(split_shell_words(compound));
}

RC_GTEST_PROP(Shell, QuotedTextIsOneLiteralWord, (const std::string& text)) {
  auto words = split_shell_words(quote_for_shell(text)).value();
  RC_ASSERT(words.size() == 1U);
  RC_ASSERT(words[0].value == text);
  RC_ASSERT(!words[0].expands);
}

RC_GTEST_PROP(Framing, MessagesSurviveAnyChunkSize, (const Strings& labels)) {
  std::string stream;
  Hello hello;
  for (const std::string& label : labels) {
    hello.set_label(label);
    stream += encode_frame(hello);
  }
  FrameReader reader;
  Strings received;
  for (size_t offset = 0, size = *rc::gen::inRange(1, 40); offset < stream.size(); offset += size) {
    reader.feed(stream.substr(offset, size));
    while (reader.next(hello) == FrameReader::Result::kMessage) received.push_back(hello.label());
  }
  RC_ASSERT(received == labels);
}

TEST(Framing, OversizedFrameIsRejectedByItsLength) {
  FrameReader reader;
  Hello hello;
  reader.feed("PRI ");
  EXPECT_EQ(reader.next(hello), FrameReader::Result::kCorrupt);
}

}  // namespace
}  // namespace archmux
