/* From the pieces of a value to its key and, the first time, its text.
 *
 * A class, a Symbol or an old frozen String enters the key by its address, so a known value is not copied again. Any
 * other String enters it by its bytes. */
#include "walk/frame_cache.h"
#include "walk/labels/labels.h"
#include "walk/objects/known_names.h"

enum {
    MOST_DIGITS = 20,
    MOST_TEXT_START = TEXT_SLOTS * TEXT_MAX_BYTES,
};

WALK_INLINE bool is_fixnum(uint64_t value)
{
    return value & 1;
}

WALK_INLINE bool is_class_or_module(const struct ruby_layout *layout, uint64_t flags)
{
    return has_type(layout, flags, layout->type_class) || has_type(layout, flags, layout->type_module);
}

WALK_LOCAL_STEP uint64_t walk_hash_string(walk_ref ref, uint64_t string)
{
    struct walk *walk = step_walk(ref);
    if (!copy_padded(ref, walk, RECORD_LABEL, string, 0))
        return 0;
    uint64_t hash = mix(walk->description.texts[TEXT_NAME].encoding, walk->description.texts[TEXT_NAME].cut);
    for (uint32_t start = 0; start < TEXT_MAX_BYTES && start < walk->description.byte_count;
         start += LABEL_MAX_NAME_BYTES)
        hash = mix(hash, walk_hash_text(ref, start, walk->description.byte_count - start));
    return hash | 1;
}

WALK_STEP int walk_add_piece(walk_ref ref, uint64_t value)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    uint64_t flags = walk->labels.flags ? walk->labels.flags : flags_of(walk, value);
    bool old = is_old(layout, flags);
    uint64_t hash = 0;
    if (is_fixnum(value) || is_static_symbol(layout, value))
        hash = value;
    else if (has_type(layout, flags, layout->type_string) && !(old && (flags & layout->flag_frozen)))
        hash = walk_hash_string(ref, value);
    else if (is_class_or_module(layout, flags) || has_type(layout, flags, layout->type_string) ||
             has_type(layout, flags, layout->type_symbol))
        hash = mix(value, old ? walk->vm.old_epoch : walk->vm.young_epoch);

    *piece_at(walk, walk->labels.piece_count++) = (struct label_piece){value, 0};
    walk->labels.key = mix(walk->labels.key, hash);
    return hash != 0;
}

/* Where the next bytes go. There is room for a slot's worth. */
WALK_INLINE uint8_t *end_of_text(struct walk *walk)
{
    uint64_t end = walk->description.byte_count;
    OPAQUE(end);
    return &walk->description.bytes[end < MOST_TEXT_START ? end : MOST_TEXT_START];
}

WALK_LOCAL_STEP int walk_append_number(walk_ref ref, uint64_t fixnum)
{
    struct walk *walk = step_walk(ref);
    bool negative = (int64_t)fixnum < 0;
    uint64_t rest = (negative ? 1 - fixnum : fixnum) >> 1;
    *end_of_text(walk) = '-';
    walk->description.byte_count += negative;

    uint64_t unit = 1;
    for (uint32_t digit = 1; digit < MOST_DIGITS && rest / unit >= 10; digit++) {
        unit *= 10;
        OPAQUE(unit);
    }
    /* In memory, the verifier does not follow it through each of those lengths. */
    *(volatile uint64_t *)&walk->cursor = unit;
    unit = *(volatile uint64_t *)&walk->cursor;
    uint8_t *text = end_of_text(walk);
    for (uint32_t digit = 0; digit < MOST_DIGITS && unit; digit++, unit /= 10) {
        text[digit] = (uint8_t)('0' + rest / unit % 10);
        walk->description.byte_count++;
    }
    return 1;
}

WALK_LOCAL_STEP int walk_append_piece(walk_ref ref, uint32_t index)
{
    struct walk *walk = step_walk(ref);
    const struct ruby_layout *layout = &walk->build.layout;
    const struct label_piece *piece = piece_at(walk, index);
    uint64_t value = piece->value;
    if (piece->text_bytes) {
        __builtin_memcpy(end_of_text(walk), &value, WORD);
        walk->description.byte_count += piece->text_bytes;
        return 1;
    }
    if (is_fixnum(value))
        return walk_append_number(ref, value);

    uint64_t flags = flags_of(walk, value);
    if (is_static_symbol(layout, value))
        value = walk_symbol_name(ref, serial_of_symbol(layout, value));
    else if (has_type(layout, flags, layout->type_symbol))
        value = peek(walk, value + layout->symbol_text);
    else if (is_class_or_module(layout, flags))
        value = walk_class_path(ref, value);

    /* The text takes the encoding of a piece that is more than ASCII. */
    struct text *texts = walk->description.texts;
    if (!walk_copy_string(ref, value, TEXT_OWNER) || texts[TEXT_OWNER].address)
        return 0;
    if (texts[TEXT_OWNER].encoding > ENCODING_US_ASCII)
        texts[TEXT_NAME].encoding = texts[TEXT_OWNER].encoding;
    texts[TEXT_NAME].cut |= texts[TEXT_OWNER].cut;
    return 1;
}

WALK_STEP uint64_t walk_send_pieces(walk_ref ref, uint32_t most_bytes)
{
    struct walk *walk = step_walk(ref);
    uint64_t key = walk->labels.key;
    if (recall_near(ref, walk, key) == LABEL_EPOCH)
        return key;

    struct description *description = &walk->description;
    struct text *text = &description->texts[TEXT_NAME];
    walk_begin_description(ref, RECORD_LABEL);
    description->label = walk->labels.label;
    text->encoding = ENCODING_UTF_8;
    for (uint32_t index = 0; index < LABEL_MAX_PIECES && index < walk->labels.piece_count; index++)
        if (description->byte_count <= TEXT_MAX_BYTES && !walk_append_piece(ref, index))
            return KEY_NONE;
    if (description->byte_count > most_bytes) {
        description->byte_count = most_bytes;
        text->cut = 1;
    }
    text->length = (uint16_t)description->byte_count;
    text->present = 1;
    return text->length && !walk->faults && walk_send_description(ref, key, LABEL_EPOCH, 0) ? key : KEY_NONE;
}
