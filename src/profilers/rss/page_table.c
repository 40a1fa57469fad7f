#include "profilers/rss/page_table.h"

#include "shared/sampling/pages.h"

enum {
    REGION_PAGES = 1 << REGION_LEVEL,
    MOST_PAGES = 64 * 1024, /* 2 GiB at the finest level, in about 2 MB; beyond this, all are thinned */
    MOST_RANGE_SAMPLES = 2048,
    PATIENT_CHECKS = 32, /* a call may take seconds to fill a range; it has ended once this many find nothing more */
};

struct page {
    uint64_t number;
    row_id row;
    uint32_t forks;  /* the process's, at its fault */
    uint32_t serial; /* of its fault */
    bool old : 1;    /* it was there before the recording, and has no row */
    bool copied : 1;
    bool guessed : 1;  /* it has the stack of its region's first fault, and none of its own */
    bool promised : 1; /* it is in a range that a system call makes resident */
    bool doubtful : 1;
    bool seen : 1; /* a check has found it mapped */
    bool held : 1;
    bool unclear : 1; /* its first check found it shared: see check_page */
    bool absent : 1;  /* at the last check. It is kept for one more, as its fault or move may have been under way */
};

struct region {
    uint64_t first_page;
    uint32_t level;
    bool has_news;
    GArray *pages; /* of struct page */
};

struct page_table {
    struct page_table_options options;
    GHashTable *regions; /* page >> REGION_LEVEL → struct region */
    uint32_t least_level;
    uint32_t faults;
    uint32_t patience;       /* for how many more checks promised pages are waited for */
    uint64_t replaced_pages; /* since the last check: those that it found held, and that have faulted again */
    bool has_news;
};

/* Loops over `page`. */
#define EACH_PAGE(region) \
    for (struct page *page = (struct page *)(void *)(region)->pages->data, *end = page + (region)->pages->len; \
         page < end; page++)

static void free_region(gpointer region)
{
    g_array_unref(((struct region *)region)->pages);
    g_free(region);
}

struct page_table *page_table_new(const struct page_table_options *options)
{
    struct page_table *table = g_new(struct page_table, 1);
    *table = (struct page_table){*options, g_hash_table_new_full(NULL, NULL, NULL, free_region),
                                 .least_level = FINEST_PAGE_LEVEL};
    return table;
}

void page_table_free(struct page_table *table)
{
    g_hash_table_unref(table->regions);
    g_free(table);
}

static uint64_t sampled(const struct page_table *table, uint64_t page, uint32_t level)
{
    return sampled_page_of(table->options.salt, page, level);
}

static struct region *find_region(const struct page_table *table, uint64_t page)
{
    return g_hash_table_lookup(table->regions, GSIZE_TO_POINTER(page >> REGION_LEVEL));
}

static struct page *find_page(const struct page_table *table, uint64_t number)
{
    const struct region *region = find_region(table, number);
    if (region)
        EACH_PAGE (region)
            if (page->number == number)
                return page;
    return NULL;
}

/* Replaces whatever had its number. */
static void put_page(struct page_table *table, struct page page, uint32_t level)
{
    struct region *region = find_region(table, page.number);
    if (!region) {
        region = g_new0(struct region, 1);
        region->first_page = page.number >> REGION_LEVEL << REGION_LEVEL;
        region->pages = g_array_sized_new(FALSE, FALSE, sizeof(struct page), 1);
        g_hash_table_insert(table->regions, GSIZE_TO_POINTER(page.number >> REGION_LEVEL), region);
    }
    struct page *earlier = find_page(table, page.number);
    if (earlier && earlier->held && !earlier->absent && !page.held)
        table->replaced_pages += UINT64_C(1) << level;
    if (earlier)
        *earlier = page;
    else
        g_array_append_val(region->pages, page);
    region->level = MAX(region->level, level);
    table->has_news |= !page.old;
    region->has_news |= !page.old;
}

/* A region that has only old pages left starts again from the finest level. */
static void thin_region(const struct page_table *table, struct region *region, uint32_t level)
{
    bool has_samples = false;
    for (guint index = region->pages->len; index-- > 0;) {
        const struct page *page = &g_array_index(region->pages, struct page, index);
        if (!page->old && sampled(table, page->number, level) != page->number)
            g_array_remove_index_fast(region->pages, index);
        else
            has_samples |= !page->old;
    }
    region->level = has_samples ? level : FINEST_PAGE_LEVEL;
}

/* Gives the level at which a page is sampled from now on: at least `level`, to which its neighbours are thinned. */
static uint32_t settle_level(struct page_table *table, uint64_t page, uint32_t level)
{
    const struct region *own = find_region(table, page);
    uint32_t present = own ? own->level : FINEST_PAGE_LEVEL;
    for (uint32_t above = MAX(present, REGION_LEVEL) + 1; above <= COARSEST_PAGE_LEVEL; above++) {
        const struct region *drawn = find_region(table, sampled(table, page, above));
        present = drawn && drawn->level >= above ? above : present;
    }
    level = MAX(level, table->least_level);
    if (level <= present)
        return present;
    uint64_t first = page >> level << level;
    for (uint64_t inside = first; inside < first + (UINT64_C(1) << level); inside += REGION_PAGES) {
        struct region *region = find_region(table, inside);
        if (region)
            thin_region(table, region, level);
    }
    return level;
}

static void put_if_sampled(struct page_table *table, struct page page, uint32_t level)
{
    level = page.old ? level : settle_level(table, page.number, level);
    if (sampled(table, page.number, level) == page.number)
        put_page(table, page, level);
}

void page_table_add_old(struct page_table *table, uint64_t first_page, uint64_t count, page_reader read, void *context)
{
    uint8_t backings[REGION_PAGES];
    for (uint64_t start = first_page, end; start < first_page + count; start = end) {
        end = MIN(first_page + count, (start | (REGION_PAGES - 1)) + 1);
        if (!read(context, start, end - start, backings))
            return;
        for (uint64_t page = start; page < end; page++)
            if (backings[page - start] == PAGE_OWN && sampled(table, page, FINEST_PAGE_LEVEL) == page)
                put_page(table, (struct page){page, ROW_NONE, .old = true, .seen = true, .held = true},
                         FINEST_PAGE_LEVEL);
    }
}

/* A mapped page faults when it is written, and is then copied if it is a relative's too, a file's, or the page of
 * zeros. A fork also makes a process's own pages fault, which adds nothing to it. */
static bool is_copy(const struct page_table *table, const struct page *earlier, uint32_t forks)
{
    return earlier ? !earlier->held && (earlier->seen || earlier->forks == forks) : table->options.forked;
}

static void take_touch(struct page_table *table, struct page fresh, uint32_t level)
{
    const struct page *earlier = table->options.numa_faults ? find_page(table, fresh.number) : NULL;
    if (!earlier || !earlier->held || earlier->absent)
        put_page(table, fresh, level);
}

static void take_range_of_call(struct page_table *table, const struct fault_facts *call, row_id row)
{
    uint32_t level = CLAMP(MAX(call->level, g_bit_storage(call->range_pages / MOST_RANGE_SAMPLES)), FINEST_PAGE_LEVEL,
                           COARSEST_PAGE_LEVEL);
    uint64_t width = UINT64_C(1) << level, count = MIN(call->range_pages, MOST_RANGE_SAMPLES * width);
    struct page fresh = {
        0, row, call->forks, .serial = ++table->faults, .promised = true, .doubtful = call->flags & FAULT_ON_OLD_RANGE};
    table->patience = PATIENT_CHECKS;
    for (uint64_t block = call->page & -width; block < call->page + count; block += width) {
        fresh.number = sampled(table, block, level);
        const struct page *earlier = fresh.doubtful ? find_page(table, fresh.number) : NULL;
        bool was_resident = earlier && !earlier->absent && (earlier->held || !(earlier->seen || earlier->guessed));
        if (fresh.number - call->page < count && !was_resident)
            put_if_sampled(table, fresh, level);
    }
}

void page_table_fault(struct page_table *table, const struct fault_facts *fault, row_id row)
{
    if (fault->flags & FAULT_ON_RANGE) {
        take_range_of_call(table, fault, row);
        return;
    }
    bool mapped = fault->flags & FAULT_ON_MAPPED_PAGE;
    const struct page *earlier = mapped ? find_page(table, fault->page) : NULL;
    if (mapped && !is_copy(table, earlier, fault->forks))
        return;
    bool copied = mapped && (!earlier || earlier->copied);
    uint32_t level = settle_level(table, fault->page, CLAMP(fault->level, FINEST_PAGE_LEVEL, COARSEST_PAGE_LEVEL));
    struct page fresh = {fault->page, row, fault->forks, .serial = ++table->faults, .copied = copied};
    if (fault->flags & FAULT_IN_EMPTY_REGION) {
        uint64_t first = fault->page >> REGION_LEVEL << REGION_LEVEL;
        for (uint64_t inside = first; same_region(inside, first); inside += UINT64_C(1) << level) {
            fresh.number = sampled(table, inside, level);
            fresh.guessed = fresh.number != fault->page;
            if (same_region(fresh.number, first))
                take_touch(table, fresh, level);
        }
    } else if (sampled(table, fault->page, level) == fault->page) {
        take_touch(table, fresh, level);
    }
}

struct moved_page {
    struct page page;
    uint32_t level;
};

/* Removes the pages in a range, and gives them as struct moved_page. */
static GArray *take_range(struct page_table *table, uint64_t first, uint64_t count)
{
    GArray *taken = g_array_new(FALSE, FALSE, sizeof(struct moved_page));
    for (uint64_t inside = first >> REGION_LEVEL << REGION_LEVEL; inside < first + count; inside += REGION_PAGES) {
        struct region *region = find_region(table, inside);
        for (guint index = region ? region->pages->len : 0; index-- > 0;) {
            struct page page = g_array_index(region->pages, struct page, index);
            if (page.number - first >= count)
                continue;
            struct moved_page moved = {page, page.old ? FINEST_PAGE_LEVEL : region->level};
            g_array_append_val(taken, moved);
            g_array_remove_index_fast(region->pages, index);
        }
        if (region && region->pages->len == 0)
            g_hash_table_remove(table->regions, GSIZE_TO_POINTER(inside >> REGION_LEVEL));
    }
    return taken;
}

/* Other pages are sampled at the new addresses. Each takes the stack of the block that it came from. A block that
 * reached beyond the range had a sample inside it only by chance, so its whole width is tried. */
void page_table_move(struct page_table *table, const struct move_record *move)
{
    g_autoptr(GArray) moved = take_range(table, move->from_page, move->pages);
    g_array_unref(take_range(table, move->to_page, move->pages));
    for (guint index = 0; index < moved->len; index++) {
        struct moved_page each = g_array_index(moved, struct moved_page, index);
        uint64_t width = UINT64_C(1) << each.level;
        uint64_t first = (each.page.number & -width) + move->to_page - move->from_page;
        each.page.absent = false;
        for (uint64_t block = first & -width; block < first + width; block += width) {
            each.page.number = sampled(table, block, each.level);
            if (each.page.number - first < width && each.page.number - move->to_page < move->pages)
                put_if_sampled(table, each.page, each.level);
        }
    }
}

bool page_table_is_empty(const struct page_table *table)
{
    return g_hash_table_size(table->regions) == 0;
}

bool page_table_has_news(const struct page_table *table)
{
    return table->has_news;
}

/* The kernel shows a page that has been shared with a child as it shows the page of zeros. A fork shares pages before
 * it is counted, so it takes a second check to tell them apart. Gives whether to keep the page. */
static bool check_page(struct page_table *table, struct page *page, enum page_backing backing, uint32_t forks)
{
    bool was_absent = page->absent, awaited = page->promised && !page->seen;
    page->absent = backing == PAGE_ABSENT;
    if (page->absent)
        return !was_absent || (awaited && table->patience > 0);
    if (awaited)
        table->patience = PATIENT_CHECKS;
    page->held =
        backing == PAGE_OWN || (backing == PAGE_SHARED && (page->held || (!page->seen && page->forks != forks)));
    page->unclear = !page->seen && !page->held && !page->unclear && backing == PAGE_SHARED;
    page->seen = !page->unclear;
    return true;
}

static bool check_region(struct page_table *table, struct region *region, uint32_t forks, page_reader read,
                         void *context)
{
    uint64_t first = UINT64_MAX;
    uint64_t last = 0;
    EACH_PAGE (region) {
        first = MIN(first, page->number);
        last = MAX(last, page->number);
    }
    uint8_t backings[REGION_PAGES];
    if (first <= last && !read(context, first, last - first + 1, backings))
        return false;
    region->has_news = false;
    for (guint index = region->pages->len; index-- > 0;) {
        struct page *page = &g_array_index(region->pages, struct page, index);
        if (check_page(table, page, backings[page->number - first], forks))
            region->has_news |= page->absent || page->unclear;
        else
            g_array_remove_index_fast(region->pages, index);
    }
    bool has_samples = false;
    EACH_PAGE (region)
        has_samples |= !page->old;
    region->level = has_samples ? region->level : MIN(region->level, table->least_level);
    return true;
}

static void thin_all(struct page_table *table)
{
    table->least_level++;
    g_autoptr(GList) regions = g_hash_table_get_values(table->regions);
    for (const GList *link = regions; link; link = link->next)
        if (((struct region *)link->data)->level < table->least_level)
            thin_region(table, link->data, table->least_level);
}

bool page_table_check(struct page_table *table, bool every_region, uint32_t forks, page_reader read, void *context)
{
    size_t samples = 0;
    bool has_news = false;
    GHashTableIter cursor;
    gpointer value;
    for (g_hash_table_iter_init(&cursor, table->regions); g_hash_table_iter_next(&cursor, NULL, &value);) {
        struct region *region = value;
        if ((every_region || region->has_news) && !check_region(table, region, forks, read, context))
            return false;
        has_news |= region->has_news;
        if (every_region)
            EACH_PAGE (region)
                samples += !page->old;
        if (region->pages->len == 0)
            g_hash_table_iter_remove(&cursor);
    }
    if (samples > MOST_PAGES && table->least_level < COARSEST_PAGE_LEVEL)
        thin_all(table);
    table->has_news = has_news;
    table->replaced_pages = 0;
    table->patience -= table->patience > 0;
    return true;
}

struct unchecked_page {
    struct page *page;
    int64_t weight;
};

/* Those with faults of their own come first, and then the latest. */
static gint by_likelihood(gconstpointer left, gconstpointer right)
{
    const struct page *one = ((const struct unchecked_page *)left)->page;
    const struct page *other = ((const struct unchecked_page *)right)->page;
    return one->guessed != other->guessed ? one->guessed - other->guessed : (int32_t)(other->serial - one->serial);
}

void page_table_assume(struct page_table *table, int64_t grown_pages)
{
    g_autoptr(GArray) unchecked = g_array_new(FALSE, FALSE, sizeof(struct unchecked_page));
    g_autoptr(GList) regions = g_hash_table_get_values(table->regions);
    for (const GList *link = regions; link; link = link->next) {
        const struct region *region = link->data;
        EACH_PAGE (region) {
            struct unchecked_page each = {page, INT64_C(1) << region->level};
            if (!page->seen && !page->absent && page->copied)
                page->held = true;
            else if (!page->seen && !page->absent)
                g_array_append_val(unchecked, each);
        }
    }
    g_array_sort(unchecked, by_likelihood);
    int64_t left = grown_pages + (int64_t)table->replaced_pages;
    for (guint index = 0; index < unchecked->len && left > 0; index++) {
        const struct unchecked_page *each = &g_array_index(unchecked, struct unchecked_page, index);
        each->page->held = true;
        left -= each->weight;
    }
}

static bool counts(const struct page *page)
{
    return page && page->held && !page->absent && !page->old;
}

/* A block that one stack has filled is sampled without error. So the variance is estimated from successive blocks, as
 * for one draw from each stratum: half of the squared difference of each pair. */
static double variance_of(const struct page_table *table, const struct page *page, uint32_t level)
{
    uint64_t width = UINT64_C(1) << level;
    double unlike = 0;
    for (uint64_t beside = page->number - width, side = 0; side < 2; side++, beside += 2 * width) {
        const struct page *other = find_page(table, sampled(table, beside, level));
        unlike += !counts(other) || other->row != page->row || other->copied != page->copied;
    }
    return unlike / 2 * (double)width * (double)width;
}

GArray *page_table_held(const struct page_table *table)
{
    GArray *held = g_array_new(FALSE, FALSE, sizeof(struct held_page));
    g_autoptr(GList) regions = g_hash_table_get_values(table->regions);
    for (const GList *link = regions; link; link = link->next) {
        const struct region *region = link->data;
        EACH_PAGE (region)
            if (counts(page))
                g_array_append_vals(
                    held,
                    (&(struct held_page){page->row, page->copied, page->doubtful, UINT64_C(1) << region->level,
                                         variance_of(table, page, region->level)}),
                    1);
    }
    return held;
}

void page_table_map_rows(struct page_table *table, row_id (*map)(void *context, row_id row), void *context)
{
    g_autoptr(GList) regions = g_hash_table_get_values(table->regions);
    for (const GList *link = regions; link; link = link->next)
        EACH_PAGE ((struct region *)link->data)
            page->row = map(context, page->row);
}
