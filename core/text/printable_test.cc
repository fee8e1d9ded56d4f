#include "core/text/printable.h"

#include <gtest/gtest.h>

namespace polydev::core {
namespace {

using namespace std::string_literals;

TEST(Printable, KeepsValidText) {
  const std::string text = "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80 \\x41\n\tend";
  EXPECT_EQ(Printable(text), text);
}

TEST(Printable, EscapesEachByteThatIsNoPartOfACharacter) {
  EXPECT_EQ(Printable("caf\xe9 au lait"), R"(caf\xe9 au lait)");
  EXPECT_EQ(Printable("\xc0\x80"), R"(\xc0\x80)");                  // Longer than it need be.
  EXPECT_EQ(Printable("\xed\xa0\x80"), R"(\xed\xa0\x80)");          // A surrogate.
  EXPECT_EQ(Printable("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // Above U+10FFFF.
  EXPECT_EQ(Printable("x\xe2\x82"), R"(x\xe2\x82)");                // Cut short.
  EXPECT_EQ(Printable("\xe2\xc3\xa9"), "\\xe2\xc3\xa9");
}

TEST(Printable, EscapesWhatATerminalWouldObeyOrXmlForbids) {
  EXPECT_EQ(Printable("\x1b[2J\r\0\x7f\xc2\x9b\xef\xbf\xbf"s),
            R"(\x1b[2J\x0d\x00\x7f\xc2\x9b\xef\xbf\xbf)");
}

TEST(Quote, RevealsInvisibleCharactersAndCutsLongText) {
  EXPECT_EQ(Quote("gpu\xc2\xa0\n"), R"('gpu\xc2\xa0\x0a')");
  EXPECT_EQ(Quote(std::string(201, 'x')), std::string(1, '\'').append(200, 'x') + "...'");
}

}  // namespace
}  // namespace polydev::core
