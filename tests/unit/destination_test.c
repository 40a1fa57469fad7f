/* A destination's settings: what is refused, where it posts, and that its secrets reach no message. */
#include "export/http/secrets.h"
#include "export/url.h"

#include "support/expect.h"
#include "support/scratch.h"

TestSuite(destination, .init = scratch_enter, .fini = scratch_leave, .timeout = TEST_TIMEOUT_SECONDS);

/* It lasts as long as its block. */
#define TEXT(literal) ((char[]){literal})

/* With no `part`, it is to pass. */
static void expect_check(struct destination destination, const char *part)
{
    char name[] = "main";
    destination.name = destination.name ? destination.name : name;
    GError *error = NULL;
    bool sound = destination_check(&destination, &error);
    cr_expect_eq(sound, !part, "%s: %s", destination.address, error ? error->message : "no error");
    cr_expect(!error || !strstr(error->message, "hunter"), "%s", error ? error->message : "");
    if (part)
        expect_error(error, part);
}

static void expect_url_check(enum destination_kind kind, const char *url, const char *part)
{
    g_autofree char *address = g_strdup(url);
    expect_check((struct destination){.kind = kind, .address = address}, part);
}

Test(destination, the_usual_addresses_pass)
{
    static const char *const urls[] = {"http://localhost:8126", "HTTPS://example.com/base/", "http://[::1]:4040",
                                       "https://me:hunter%2F2@example.com?org=1", "unix:///run/apm.socket"};
    for (size_t i = 0; i < G_N_ELEMENTS(urls); i++)
        expect_url_check(DESTINATION_DATADOG, urls[i], NULL);
    expect_url_check(DESTINATION_FOLDER, "not/made/yet", NULL);
}

Test(destination, a_malformed_url_is_refused_without_showing_its_password)
{
    static const char *const urls[] = {
        "",
        "localhost:8126",
        "http://",
        "http://example.com:99999",
        "http://example.com:0",
        "http://example.com/a b",
        "http://example.com\r\nHost: other",
        "file:///tmp/profiles",
        "me:hunter2@example.com",
        "ftp://me:hunter2@example.com",
        "http://me:12/hunter2@example.com",
        "http://me:12#hunter2@example.com",
        "http://me:1@hunter2@example.com",
        "http://me:hunter2%@example.com",
        "http://example.com/?key=a@hunter2",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(urls); i++)
        expect_url_check(DESTINATION_OTLP, urls[i], "is not a URL such as http://HOST:PORT");
}

Test(destination, settings_that_cannot_work_are_refused_with_what_to_do)
{
    scratch_write("file", BYTES("text"));
    expect_url_check(DESTINATION_FOLDER, "file", "file is not a folder");
    expect_url_check(DESTINATION_FOLDER, "file/below", "cannot use the folder file/below");
    expect_url_check(DESTINATION_PYROSCOPE, "unix:///run/socket", "only Datadog");
    expect_url_check(DESTINATION_DATADOG, "unix://socket", "an absolute path");

    const struct {
        struct destination destination;
        const char *part;
    } cases[] = {
        {{.name = TEXT("../up")}, "no slash"},
        {{.proxy = TEXT("me:hunter2@proxy:3128")}, "a proxy's http://HOST:3128"},
        {{.proxy = TEXT("http://proxy"), .address = TEXT("unix:///run/socket")}, "cannot be reached through a proxy"},
        {{.ca_file = TEXT("missing")}, "cannot read the CA file missing"},
        {{.ca_file = TEXT("file")}, "holds no certificate"},
        {{.token = TEXT("hunter2\nmore")}, "give it as one line"},
        {{.token = TEXT("hunter2"), .username = TEXT("me")}, "both a token and a user name"},
        {{.password = TEXT("hunter2")}, "no user name"},
    };
    char url[] = "https://example.com";
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct destination destination = cases[i].destination;
        destination.kind = DESTINATION_DATADOG;
        destination.address = destination.address ? destination.address : url;
        expect_check(destination, cases[i].part);
    }
}

static char *post_url(const char *address)
{
    g_autoptr(GUri) url = url_parse(address);
    return url_with_path(url, "/v1/input");
}

Test(destination, the_protocols_path_is_added_once_after_any_prefix_and_before_any_query)
{
    expect_text(post_url("http://host:81"), "http://host:81/v1/input");
    expect_text(post_url("http://[::1]:81//"), "http://[::1]:81/v1/input");
    expect_text(post_url("http://host/v1/input/"), "http://host/v1/input");
    expect_text(post_url("https://me:hunter2@host/a%2Fb/?org=1%262#top"), "https://host/a%2Fb/v1/input?org=1%262");
}

Test(destination, it_is_described_without_user_password_or_query)
{
    expect_text(url_describe("https://me:hunter2@host:81/base?key=hunter2"), "https://host:81/base");
}

Test(destination, a_copy_is_equal_until_a_secret_or_a_limit_changes)
{
    struct destination original = {.name = TEXT("main"), .address = TEXT("http://host"), .token = TEXT("hunter2")};
    g_autoptr(Destination) copy = destination_copy(&original);
    cr_expect(destination_equal(copy, &original));
    copy->timeout_ns++;
    cr_expect_not(destination_equal(copy, &original));
    copy->timeout_ns--;
    copy->token[0] = 'H';
    cr_expect_not(destination_equal(copy, &original));
}

static char *excerpt(const struct destination *destination, const char *answer)
{
    return secrets_excerpt(destination, answer, strlen(answer));
}

Test(destination, a_key_or_token_that_a_server_repeats_is_hidden_even_in_part)
{
    struct destination destination = {.api_key = TEXT("0123456789abcdef"), .token = TEXT("t0k")};
    expect_text(excerpt(&destination, "bad key 0123456789abcdef!"), "bad key ****************!");
    expect_text(excerpt(&destination, "key ...9abcdef, token t0k"), "key ...*******, token ***");

    g_autofree char *late = g_strdup_printf("%0197d0123456789abcdef", 0);
    g_autofree char *cut = g_strdup_printf("%0197d***", 0);
    expect_text(excerpt(&destination, late), cut);
}

Test(destination, passwords_are_hidden_as_typed_as_decoded_and_as_sent)
{
    g_setenv("https_proxy", "http://gate:swordfish@proxy", TRUE);
    struct destination destination = {.address = TEXT("http://me:p%40ss@host?key=abcdefgh"),
                                      .proxy = TEXT("http://you:letmein@proxy")};
    expect_text(excerpt(&destination, "p%40ss p@ss Basic bWU6cEBzcw=="), "****** **** Basic ************");
    expect_text(excerpt(&destination, "abcdefgh letmein swordfish"), "******** ******* *********");
}

Test(destination, an_answer_becomes_one_line_of_valid_text)
{
    expect_text(excerpt(&(struct destination){0}, "\none\r\ntwo \xff\n"), "one  two \\xFF");
}
