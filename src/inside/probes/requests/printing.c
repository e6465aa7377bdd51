#include "probes/requests/printing.h"

#include <string.h>

#include "base/message.h"
#include "probes/requests/core.h"
#include "probes/requests/questions.h"

enum {
    /* Where the general and the vector registers end in a va_list's save area. */
    GENERAL_SAVE_BYTES = 6 * 8,
    VECTOR_SAVE_BYTES = GENERAL_SAVE_BYTES + 8 * 16,
    WIDTH_MAX = 1 << 20,
    FRACTION_DIGITS = 6,
    FRACTION_DIGITS_MAX = 18,
};

/* A va_list, as the ABI lays it out. */
struct variable_arguments {
    uint32_t general_offset, vector_offset;
    uint64_t overflow_area, save_area;
};

struct printer {
    struct request_section *section;
    size_t held;      /* of the section's text */
    uint64_t printed; /* in all */
    bool has_failed;
    uint64_t format; /* what is left of it, in the program's memory */
    struct variable_arguments arguments;
};

struct conversion {
    bool pads_right, pads_with_zeros, has_prefix, has_commas, is_long;
    uint64_t width, precision; /* the second is UINT64_MAX if none is given */
};

static void flush(struct printer *printer)
{
    printer->section->text[printer->held] = '\0';
    printer->has_failed |= !questions_ask(QUESTION_PRINT);
    printer->held = 0;
}

/* A NUL counts, but would end the text. */
static void put(struct printer *printer, char letter)
{
    if (printer->held == sizeof printer->section->text - 1)
        flush(printer);
    if (letter)
        printer->section->text[printer->held++] = letter;
    printer->printed++;
}

static void pad(struct printer *printer, char letter, uint64_t length, uint64_t width)
{
    for (; length < width; length++)
        put(printer, letter);
}

static char letter_at(uint64_t address)
{
    char letter;
    return program_read(&letter, address, 1) ? letter : (char)0;
}

static bool takes(struct printer *printer, char wanted)
{
    bool is_next = letter_at(printer->format) == wanted;
    printer->format += is_next;
    return is_next;
}

static uint64_t next_argument(struct printer *printer, bool is_vector)
{
    struct variable_arguments *list = &printer->arguments;
    uint32_t *offset = is_vector ? &list->vector_offset : &list->general_offset;
    uint64_t address = list->overflow_area, value;
    if (*offset < (is_vector ? VECTOR_SAVE_BYTES : GENERAL_SAVE_BYTES)) {
        address = list->save_area + *offset;
        *offset += is_vector ? 16 : 8;
    } else {
        list->overflow_area += 8;
    }
    return program_read(&value, address, sizeof value) ? value : 0;
}

static uint64_t read_width(struct printer *printer)
{
    if (takes(printer, '*'))
        return min_u64(__builtin_labs((int32_t)next_argument(printer, false)), WIDTH_MAX);
    uint64_t width = 0;
    for (char digit; (digit = letter_at(printer->format)) >= '0' && digit <= '9'; printer->format++)
        width = min_u64(10 * width + (digit - '0'), WIDTH_MAX);
    return width;
}

static struct conversion read_conversion(struct printer *printer)
{
    struct conversion how = {0};
    for (;;) {
        if (takes(printer, '-'))
            how.pads_right = true;
        else if (takes(printer, '0'))
            how.pads_with_zeros = true;
        else if (takes(printer, '#'))
            how.has_prefix = true;
        else if (takes(printer, '\'') || takes(printer, ','))
            how.has_commas = true;
        else if (!takes(printer, '+') && !takes(printer, ' '))
            break;
    }
    how.width = read_width(printer);
    how.precision = takes(printer, '.') ? read_width(printer) : UINT64_MAX;
    while (takes(printer, 'h'))
        continue;
    while (takes(printer, 'l') || takes(printer, 'z') || takes(printer, 'j') || takes(printer, 't'))
        how.is_long = true;
    return how;
}

static void put_text(struct printer *printer, const char *text)
{
    while (*text)
        put(printer, *text++);
}

static void put_field(struct printer *printer, struct conversion how, const char *lead,
                      const char *text)
{
    uint64_t length = strlen(lead) + strlen(text);
    pad(printer, ' ', length, how.pads_right || how.pads_with_zeros ? 0 : how.width);
    put_text(printer, lead);
    pad(printer, '0', length, how.pads_with_zeros && !how.pads_right ? how.width : 0);
    put_text(printer, text);
    pad(printer, ' ', length, how.pads_right ? how.width : 0);
}

/* Valgrind writes a pointer in capitals, and counts no 0x towards the width. */
static void put_number(struct printer *printer, struct conversion how, char letter)
{
    uint64_t value = next_argument(printer, false);
    bool is_signed = letter == 'd' || letter == 'i';
    if (!how.is_long && letter != 'p')
        value = is_signed ? (uint64_t)(int32_t)value : (uint32_t)value;
    bool is_negative = is_signed && (int64_t)value < 0;
    unsigned base = is_signed || letter == 'u' ? 10 : letter == 'o' ? 8 : 16, count = 0;
    const char *digits = letter == 'x' ? "0123456789abcdef" : "0123456789ABCDEF";
    char text[32] = {0}, *first = text + sizeof text - 1;
    for (value = is_negative ? -value : value; !count || value; value /= base) {
        if (count++ % 3 == 0 && count > 1 && how.has_commas && base == 10)
            *--first = ',';
        *--first = digits[value % base];
    }
    if (letter == 'p' || (how.has_prefix && base != 10))
        put_text(printer, base == 8 ? "0" : "0x");
    put_field(printer, how, is_negative ? "-" : "", first);
}

static void put_real(struct printer *printer, struct conversion how)
{
    const double largest = 0x1p63;
    uint64_t bits = next_argument(printer, true), scale = 1;
    double value;
    memcpy(&value, &bits, sizeof value);
    value = __builtin_fabs(value);
    const char *sign = bits >> 63 ? "-" : "";
    if (!__builtin_isfinite(value)) {
        put_field(printer, how, sign, __builtin_isnan(value) ? "nan" : "inf");
        return;
    }
    unsigned exponent = 0;
    for (; value >= largest; exponent++)
        value /= 10;
    unsigned places =
        how.precision == UINT64_MAX ? FRACTION_DIGITS : min_u64(how.precision, FRACTION_DIGITS_MAX);
    for (unsigned i = 0; i < places; i++)
        scale *= 10;
    uint64_t whole = (uint64_t)value;
    uint64_t fraction = ((uint64_t)((value - (double)whole) * (double)scale * 2) + 1) / 2;
    struct message *text = MESSAGE("%lu", whole + fraction / scale);
    while (exponent--)
        message_add(text, "0");
    if (places)
        message_format(text, ".%s", MESSAGE("%lu", scale + fraction % scale)->text + 1);
    put_field(printer, how, sign, text->text);
}

static void put_string(struct printer *printer, struct conversion how)
{
    uint64_t address = next_argument(printer, false), length = 0;
    how.pads_with_zeros = false;
    if (!address) {
        put_field(printer, how, "", "(null)");
        return;
    }
    while (length < how.precision && letter_at(address + length))
        length++;
    pad(printer, ' ', length, how.pads_right ? 0 : how.width);
    for (uint64_t i = 0; i < length; i++)
        put(printer, letter_at(address + i));
    pad(printer, ' ', length, how.pads_right ? how.width : 0);
}

static void convert(struct printer *printer)
{
    struct conversion how = read_conversion(printer);
    char letter = letter_at(printer->format);
    printer->format += letter != '\0';
    switch (letter) {
    case 'd':
    case 'i':
    case 'u':
    case 'o':
    case 'x':
    case 'X':
    case 'p':
        put_number(printer, how, letter);
        break;
    case 'e' ... 'g':
        put_real(printer, how);
        break;
    case 's':
        put_string(printer, how);
        break;
    case 'c':
        put(printer, (char)next_argument(printer, false));
        break;
    case '%':
        put(printer, '%');
        break;
    default:
        break;
    }
}

/* The reals must leave the program's rounding mode and its flags for exceptions as they are. */
static void format(struct printer *printer)
{
    const uint32_t usual_mode = 0x1f80;
    uint32_t programs_mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(usual_mode);
    for (char letter; (letter = letter_at(printer->format++));) {
        if (letter == '%')
            convert(printer);
        else
            put(printer, letter);
    }
    __builtin_ia32_ldmxcsr(programs_mode);
}

/* A va_list is an array, so the old requests that pass it by value pass its address too. */
void printing_serve(struct engine_thread *thread, struct client_request *request)
{
    struct printer printer = {questions_begin(thread), .format = request->arguments[0]};
    if (printer.section &&
        program_read(&printer.arguments, request->arguments[1], sizeof printer.arguments)) {
        format(&printer);
        if (request->number == REQUEST_PRINTF_BACKTRACE ||
            request->number == REQUEST_PRINTF_BACKTRACE_VALIST_BY_REF)
            questions_add_stack(thread);
        flush(&printer);
        request->answer = printer.printed;
    }
    questions_end();
    if (printer.has_failed)
        core_requests_note_unserved(request, "VALGRIND_PRINTF");
}
