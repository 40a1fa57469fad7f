#include "format/pprof/compression.h"

#include "util/text.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    GZIP_MEMORY_LEVEL = 8,
    ZSTD_FASTEST = 1,
    BLOCK_BYTES = 256 * 1024,
    /* Data that inflates more than this is only measured at first, so that a bomb takes no memory. */
    USUAL_RATIO = 100,
    SMALL_BYTES = 16 * 1024 * 1024,
};

#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define LZ4_MAGIC "\x04\x22\x4d\x18"

struct inflation {
    GByteArray *bytes;
    size_t kept;  /* the most bytes to keep; past that they are only counted */
    size_t limit; /* the most to count */
    size_t size;
    uint8_t block[BLOCK_BYTES];
};

typedef bool (*inflater)(const uint8_t *data, size_t size, struct inflation *inflation, GError **error);

static bool report_damage(bool truncated, const char *method, GError **error)
{
    return truncated ? fail(error, "it is truncated" ASK_FOR_ANOTHER)
                     : fail(error, "its %s data is corrupt" ASK_FOR_ANOTHER, method);
}

static bool take_block(struct inflation *inflation, size_t length, GError **error)
{
    inflation->size += length;
    if (inflation->size <= inflation->kept)
        g_byte_array_append(inflation->bytes, inflation->block, (guint)length);
    return inflation->size <= inflation->limit || fail(error,
                                                       "it inflates past the limit of %zu MiB for a file of its size; "
                                                       "decompress it first, or record shorter periods",
                                                       inflation->limit >> 20);
}

/* As gzip(1) does, it reads members that are laid end to end. */
static bool inflate_gzip(const uint8_t *data, size_t size, struct inflation *inflation, GError **error)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    bool fits = true;
    while (status == Z_OK && fits) {
        stream.next_out = inflation->block;
        stream.avail_out = BLOCK_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        fits = take_block(inflation, BLOCK_BYTES - stream.avail_out, error);
        if (status == Z_STREAM_END && stream.avail_in > 0)
            status = inflateReset(&stream);
    }
    inflateEnd(&stream);
    return fits && (status == Z_STREAM_END || report_damage(status == Z_BUF_ERROR, "gzip", error));
}

static bool inflate_zstd(const uint8_t *data, size_t size, struct inflation *inflation, GError **error)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_inBuffer input = {data, size, 0};
    size_t left = 0;
    bool fits = true;
    for (bool more = true; more && fits;) {
        ZSTD_outBuffer output = {inflation->block, BLOCK_BYTES, 0};
        left = ZSTD_decompressStream(context, &output, &input);
        fits = take_block(inflation, output.pos, error);
        more = !ZSTD_isError(left) && (input.pos < input.size || (left > 0 && output.pos == output.size));
    }
    ZSTD_freeDCtx(context);
    return fits && (left == 0 || report_damage(!ZSTD_isError(left), "zstd", error));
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
    g_autofree struct inflation *inflation = g_new(struct inflation, 1);
    inflation->bytes = plain;
    inflation->limit = limit;
    inflation->size = 0;
    inflation->kept = MIN(limit, MAX(size * USUAL_RATIO, SMALL_BYTES));
    if (!run(data, size, inflation, error))
        return NULL;
    if (inflation->size > inflation->kept) {
        g_byte_array_set_size(plain, 0);
        inflation->kept = inflation->size;
        inflation->size = 0;
        if (!run(data, size, inflation, error))
            return NULL;
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&plain));
}

struct gzip {
    z_stream stream;
    GByteArray *packed;
};

/* Compression fails only for want of memory, which GLib's allocator treats as fatal too. */
struct gzip *gzip_new(enum gzip_level level)
{
    struct gzip *gzip = g_new0(struct gzip, 1);
    gzip->packed = g_byte_array_new();
    if (deflateInit2(&gzip->stream, (int)level, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        g_error("out of memory");
    return gzip;
}

static void deflate_input(struct gzip *gzip, int flush)
{
    uint8_t block[64 * 1024];
    do {
        gzip->stream.next_out = block;
        gzip->stream.avail_out = sizeof(block);
        deflate(&gzip->stream, flush);
        g_byte_array_append(gzip->packed, block, (guint)sizeof(block) - gzip->stream.avail_out);
    } while (gzip->stream.avail_out == 0);
    gzip->stream.next_out = NULL;
}

void gzip_add(struct gzip *gzip, const void *data, size_t size)
{
    gzip->stream.next_in = data;
    gzip->stream.avail_in = (uInt)size;
    deflate_input(gzip, Z_NO_FLUSH);
}

GBytes *gzip_finish(struct gzip *gzip)
{
    deflate_input(gzip, Z_FINISH);
    deflateEnd(&gzip->stream);
    gsize size;
    guint8 *packed = g_byte_array_steal(gzip->packed, &size);
    g_byte_array_unref(gzip->packed);
    g_free(gzip);
    return g_bytes_new_take(g_realloc(packed, size), size);
}

GBytes *compress_gzip(GBytes *bytes)
{
    struct gzip *gzip = gzip_new(GZIP_FASTEST);
    gzip_add(gzip, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    return gzip_finish(gzip);
}

GBytes *compress_zstd(GBytes *bytes)
{
    size_t room = ZSTD_compressBound(g_bytes_get_size(bytes));
    void *packed = g_malloc(room);
    size_t size = ZSTD_compress(packed, room, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), ZSTD_FASTEST);
    if (ZSTD_isError(size))
        g_error("out of memory");
    return g_bytes_new_take(g_realloc(packed, size), size);
}
