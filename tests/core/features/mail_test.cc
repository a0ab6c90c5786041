#include "tests/support/mail.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "core/features/mail/identity.h"
#include "core/features/mail/mail_features.h"

namespace learnd {
namespace {

using testing::HasSubstr;
using testing::Not;

// The passages of that name, which is empty for the body.
std::string Read(const std::string& message, const std::string& name = "") {
  std::string text;
  for (const Passage& passage : ReadMail(SplitMessage(message))) {
    if (passage.name == name) text += passage.text;
  }
  return text;
}

std::vector<uint32_t> Features(const std::string& message) {
  return MailHasher(22).Hash(ReadMail(SplitMessage(message))).indices;
}

MailIdentity Identity(const std::string& message) { return Identify(SplitMessage(message)); }

std::string Repeated(const std::string& text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

std::string Encoded(const std::string& charset, const std::string& encoding,
                    const std::string& body) {
  return "From: a@example.org\nContent-Type: text/plain; charset=" + charset +
         "\nContent-Transfer-Encoding: " + encoding + "\n\n" + body + "\n";
}

constexpr char kSent[] =
    "Received: from relay.example.org ([192.0.2.7])\n\tby mx.example.net; 1 Jan 2026 10:00 +0000\n"
    "From: a@example.org\nSubject: a long\n subject\nMessage-ID: <1@example.org>\n\nFrom here "
    "on\nit is body.\n";

TEST(Mail, TextThatLooksTheSameHasTheSameFeatures) {
  EXPECT_EQ(Features("Subject: cafe\u0301\n\nfree\u00A0cafe\u0301\n"),
            Features("Subject: caf\u00E9\n\nfree caf\u00E9\n"));
}

TEST(Mail, TheEncodingOfABodyChangesNoFeature) {
  const std::string plain = Encoded("utf-8", "8bit", "Gr\u00FC\u00DFe aus K\u00F6ln");
  EXPECT_EQ(Read(plain), "Gr\u00FC\u00DFe aus K\u00F6ln");
  for (const std::string& other :
       {Encoded("UTF-8", "base64", absl::Base64Escape("Gr\u00FC\u00DFe aus K\u00F6ln")),
        Encoded("utf-8", "Quoted-Printable", "Gr=C3=BC=C3=9Fe a=\nus K=C3=B6ln"),
        Encoded("\"iso-8859-1\"", "8bit",
                "Gr\xFC\xDF"
                "e aus K\xF6ln"),
        Encoded("no-such-charset", "8bit", "Gr\u00FC\u00DFe aus K\u00F6ln")}) {
    EXPECT_EQ(Features(other), Features(plain)) << other;
  }
}

TEST(Mail, BytesThatAreWrongForTheCharsetHideNothingAfterThem) {
  EXPECT_EQ(Read(Encoded("gb2312", "8bit", "\xFF \xB7\xA2\xC6\xB1")), "\xFF \u53D1\u7968");
}

TEST(Mail, EncodedHeadersAreDecoded) {
  EXPECT_EQ(Read("Subject: =?iso-8859-1?Q?caf=E9?=\n =?utf-8?B?IG5vaXI=?=\n\n", "subject"),
            "caf\u00E9 noir");
}

TEST(Mail, HtmlGivesWhatAReaderSeesAndItsLinks) {
  const std::string message =
      "Content-Type: text/html\n\n<style>p {color: red}</style><p>Vi<!-- x -->a<b>gr</b>&#97;</p>"
      "<p>1 < 2&nbsp;&amp; caf&eacute; &c <a href=\"http://shop.example/\">here</a>";
  EXPECT_EQ(Read(message), "Viagra 1 < 2 & caf\u00E9 &c here");
  EXPECT_THAT(Read(message, "html"), HasSubstr("http://shop.example/"));
}

TEST(Mail, ThePreferredAlternativeComesFirstAndAttachmentsGiveTheirTypes) {
  const std::string message =
      "Content-Type: multipart/mixed; boundary=a\n\npreamble\n--a\n"
      "Content-Type: application/zip\nContent-Disposition: attachment; filename=\"bill.zip\"\n\n" +
      Repeated("QUJD\n", 200'000) +
      "--a\nContent-Type: multipart/alternative;\n boundary=\"ab\"\n\n--ab\n\n" +
      Repeated("decoy ", 2000) +
      "\n--ab \nContent-Type: text/html\n\nseen --ab too\n--ab--\n--a--\nepilogue";
  EXPECT_THAT(Read(message), testing::StartsWith("seen --ab too decoy"));
  EXPECT_EQ(Read(message, "attachment"), "application/zip bill.zip");
}

TEST(Mail, KilobytesOfHeadersCrowdOutNeitherTheSubjectNorTheBody) {
  const std::string message = Repeated("ARC-Seal: " + Repeated("Zm9v", 500) + "\n", 200) + kSent;
  EXPECT_EQ(Read(message, "subject"), "a long subject");
  EXPECT_EQ(Read(message), "From here on it is body.");
  EXPECT_LE(Read(message, "arc-seal").size(), 2000);
}

TEST(Mail, PlainTextIsAllBodyEvenWithAColon) {
  for (const char* text : {"FreeMsg: call now", "Note: this\n\nand that", "From me to you\nhello"})
    EXPECT_EQ(Read(text), absl::StrReplaceAll(text, {{"\n\n", " "}, {"\n", " "}}));
}

TEST(Mail, ADisguisedWordAndUnspacedScriptsShareFeaturesWithTheirLikes) {
  const auto shared = [](const std::string& a, const std::string& b) {
    std::vector<uint32_t> both;
    std::ranges::set_intersection(Features(a), Features(b), std::back_inserter(both));
    return both.size();
  };
  EXPECT_GE(shared("passw0rd", "PASSWORD"), 3);
  EXPECT_GE(shared("\u4EE3\u5F00\u53D1\u7968\u4F18\u60E0", "\u6709\u53D1\u7968\u5417"), 3);
  EXPECT_EQ(shared("passw0rd", "meeting"), 0);
}

TEST(Mail, DeliveryChangesNeitherFeaturesNorIdentity) {
  const std::string delivered = absl::StrReplaceAll(
      "From a@example.org Thu Jan  1 10:00:01 2026\nReturn-Path: <a@example.org>\n"
      "Delivered-To: b@example.net\nReceived: from mx.example.net by mx.example.net with LMTP\n"
      "Received: by mx.example.net (Postfix, from userid 8)\nX-Spam-Flag: YES\n"
      "x-spam-status : Yes,\n\tscore=9.0\nStatus: RO\n" +
          std::string(kSent) + "\n",
      {{"\n", "\r\n"}});
  EXPECT_EQ(Features(delivered), Features(kSent));
  EXPECT_EQ(Identity(delivered), Identity(kSent));
  EXPECT_EQ(Identity(absl::StrReplaceAll(kSent, {{"From here", ">From here"}, {"long\n", "long"}})),
            Identity(kSent));
  EXPECT_THAT(Read(kSent, "received"),
              testing::AllOf(HasSubstr("192.0.2.7"), Not(HasSubstr("2026"))));
}

TEST(Mail, TheSameMessageIdWithOtherContentIsAnotherMessage) {
  const std::string padded = kSent + Repeated("padding\n", 100'000);
  EXPECT_NE(Identity(padded + "a"), Identity(padded + "b"));
  EXPECT_NE(Identity(absl::StrReplaceAll(kSent, {{"a long", "a short"}})), Identity(kSent));
}

TEST(Mail, HostileMessagesGiveBoundedFeatures) {
  std::string nested;
  for (int level = 0; level < 10'000; ++level)
    absl::StrAppend(&nested, "Content-Type: multipart/mixed; boundary=b", level, "\n\n--b", level,
                    "\n");
  const std::string html = "Content-Type: text/html\n\n";
  for (const std::string& message :
       {nested + "\nhello", Repeated("Content-Type: message/rfc822\n\n", 10'000) + "hello",
        "Content-Type: multipart/mixed; boundary=b\n\n" + Repeated("--b\n\nx\n", 100'000),
        "To: " + Repeated("a:", 200'000) + "\n\nhello", Repeated("To: a\n", 200'000),
        "Content-Type: text/plain" + Repeated("((", 100'000) + "\n\nhello",
        "Subject: " + Repeated("=?x?q?", 100'000), html + Repeated("<script></", 100'000),
        html + Repeated("&#x110000;&#0;<", 100'000), "a" + std::string(1 << 20, '\0')}) {
    EXPECT_THAT(Features(message).size(), testing::AllOf(testing::Gt(0), testing::Lt(10'000)));
  }
}

TEST(Mail, DamagedMessagesGiveFeaturesThatSurvivePacking) {
  const std::string sound =
      "Subject: =?utf-8?B?w6k=?=\nContent-Type: multipart/mixed; boundary=b\n\n--b\n"
      "Content-Type: text/html; charset=utf-16\nContent-Transfer-Encoding: "
      "base64\n\nPABhAD4A\n--b\n"
      "Content-Type: text/html; name*0*=utf-8''%C3\nContent-Transfer-Encoding: quoted-printable\n\n"
      "<a>&#xE9;=\n=C3<!-- -->\n--b--\n";
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string message = sound.substr(0, 1 + random.Below(2 * sound.size()));
    for (int change = 0; change < 3; ++change) {
      message[random.Below(message.size())] =
          trial % 2 == 0 ? sound[random.Below(sound.size())] : static_cast<char>(random.Below(256));
    }
    const MailFeatures features = MailHasher(22).Hash(ReadMail(SplitMessage(message)));
    const MailFeatures unpacked = MailFeatures::Unpack(features.Pack(), 22).value();
    ASSERT_TRUE(unpacked.indices == features.indices && unpacked.starts == features.starts)
        << message;
  }
}

TEST(Mail, ThePublishedSamplesAreRead) {
  REQUIRE_REAL_DATA();
  const auto sample = [](const std::string& name) {
    return ReadFile(RealData("formats/mime/" + name + ".eml"));
  };
  EXPECT_THAT(Read(sample("japanese_iso_2022")), HasSubstr("\u3059\u307F\u307E\u305B\u3093"));
  EXPECT_THAT(Read(sample("japanese_shift_jis")), HasSubstr("\u30C6\u30B9\u30C8"));
  EXPECT_THAT(Read(sample("ks_c_5601-1987")), HasSubstr("\uC2A4\uD2F0\uD574"));
  EXPECT_THAT(Read(sample("attachment_pdf"), "attachment"), HasSubstr("application/pdf"));
  EXPECT_EQ(Features(sample("basic_email")), Features(sample("basic_email_lf")));
  for (const auto& file : std::filesystem::directory_iterator(RealData("formats/mime"))) {
    if (file.path().extension() != ".eml") continue;
    const std::string message = ReadFile(file.path());
    EXPECT_NE(Read(message, "from"), "") << file;
    EXPECT_NE(Read(message) + Read(message, "attachment"), "") << file;
  }
}

}  // namespace
}  // namespace learnd
