#include "format/pprof/compression.h"

#include "util/text.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    GZIP_MEMORY_LEVEL = 8,
    FASTEST = 1,
    BLOCK_BYTES = 256 * 1024,
    /* Data that inflates more than this is only measured at first, so that a bomb takes no memory. */
    USUAL_RATIO = 100,
    SMALL_BYTES = 16 * 1024 * 1024,
};

#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define LZ4_MAGIC "\x04\x22\x4d\x18"

struct outlet {
    GByteArray *bytes;
    size_t kept; /* at most */
    size_t limit;
    size_t size;
    uint8_t block[BLOCK_BYTES];
};

typedef bool (*inflater)(const uint8_t *data, size_t size, struct outlet *outlet, GError **error);

static bool report_damage(bool truncated, const char *method, GError **error)
{
    return truncated ? fail(error, "it is truncated" ASK_FOR_ANOTHER)
                     : fail(error, "its %s data is corrupt" ASK_FOR_ANOTHER, method);
}

static bool pour(struct outlet *outlet, size_t length, GError **error)
{
    outlet->size += length;
    if (outlet->size <= outlet->kept)
        g_byte_array_append(outlet->bytes, outlet->block, (guint)length);
    return outlet->size <= outlet->limit || fail(error,
                                                 "it inflates past the limit of %zu MiB for a file of its size; "
                                                 "decompress it first, or record shorter periods",
                                                 outlet->limit >> 20);
}

/* As gzip(1) does, it reads members that are laid end to end. */
static bool inflate_gzip(const uint8_t *data, size_t size, struct outlet *outlet, GError **error)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    bool poured = true;
    while (status == Z_OK && poured) {
        stream.next_out = outlet->block;
        stream.avail_out = BLOCK_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        poured = pour(outlet, BLOCK_BYTES - stream.avail_out, error);
        if (status == Z_STREAM_END && stream.avail_in > 0)
            status = inflateReset(&stream);
    }
    inflateEnd(&stream);
    return poured && (status == Z_STREAM_END || report_damage(status == Z_BUF_ERROR, "gzip", error));
}

static bool inflate_zstd(const uint8_t *data, size_t size, struct outlet *outlet, GError **error)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_inBuffer input = {data, size, 0};
    size_t left = 0;
    bool poured = true;
    for (bool more = true; more && poured;) {
        ZSTD_outBuffer output = {outlet->block, BLOCK_BYTES, 0};
        left = ZSTD_decompressStream(context, &output, &input);
        poured = pour(outlet, output.pos, error);
        more = !ZSTD_isError(left) && (input.pos < input.size || (left > 0 && output.pos == output.size));
    }
    ZSTD_freeDCtx(context);
    return poured && (left == 0 || report_damage(!ZSTD_isError(left), "zstd", error));
}

GBytes *decompress(GBytes *bytes, size_t limit, GError **error)
{
    gsize size;
    const uint8_t *data = g_bytes_get_data(bytes, &size);
    if (bytes_start_with(data, size, LZ4_MAGIC)) {
        fail(error, "it is compressed with LZ4; unpack it with `lz4 -d`");
        return NULL;
    }
    inflater run = bytes_start_with(data, size, GZIP_MAGIC)   ? inflate_gzip
                   : bytes_start_with(data, size, ZSTD_MAGIC) ? inflate_zstd
                                                              : NULL;
    if (!run)
        return g_bytes_ref(bytes);

    g_autoptr(GByteArray) plain = g_byte_array_new();
    g_autofree struct outlet *outlet = g_new(struct outlet, 1);
    outlet->bytes = plain;
    outlet->limit = limit;
    outlet->size = 0;
    outlet->kept = MIN(limit, MAX(size * USUAL_RATIO, SMALL_BYTES));
    if (!run(data, size, outlet, error))
        return NULL;
    if (outlet->size > outlet->kept) {
        g_byte_array_set_size(plain, 0);
        outlet->kept = outlet->size;
        outlet->size = 0;
        if (!run(data, size, outlet, error))
            return NULL;
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&plain));
}

/* With room for the worst case these fail only for want of memory, which GLib's allocator treats as fatal too. */
GBytes *compress_gzip(GBytes *bytes)
{
    z_stream stream = {.next_in = g_bytes_get_data(bytes, NULL), .avail_in = (uInt)g_bytes_get_size(bytes)};
    if (deflateInit2(&stream, FASTEST, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
    uint8_t *packed = stream.next_out = g_malloc(stream.avail_out);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return g_bytes_new_take(g_realloc(packed, stream.total_out), stream.total_out);
}

GBytes *compress_zstd(GBytes *bytes)
{
    size_t room = ZSTD_compressBound(g_bytes_get_size(bytes));
    void *packed = g_malloc(room);
    size_t size = ZSTD_compress(packed, room, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), FASTEST);
    if (ZSTD_isError(size))
        g_error("out of memory");
    return g_bytes_new_take(g_realloc(packed, size), size);
}
