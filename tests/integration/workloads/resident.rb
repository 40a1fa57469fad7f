# frozen_string_literal: false

# A puppet that grows, also as C code does.
require 'fiddle'
require_relative 'resident_jobs'

HUGE_PAGE = 2 << 20
PR_SET_THP_DISABLE = 41
MADV_DONTNEED = 4
MADV_HUGEPAGE = 14
MAP_POPULATE = 0x8000
MAP_FIXED = 0x10

def libc(name, *arguments)
  Fiddle::Function.new(Fiddle::Handle::DEFAULT[name.to_s], [Fiddle::TYPE_LONG] * arguments.size, Fiddle::TYPE_LONG)
                  .call(*arguments)
end

def map_pages(bytes, flags = 0, address = 0)
  libc(:mmap, address, bytes, 3, 0x22 | flags, -1, 0)
end

def populate(megabytes)
  Array.new(megabytes * 10) { map_pages(MB / 10, MAP_POPULATE) }
end

def populate_and_unmap(megabytes)
  libc(:munmap, map_pages(megabytes * MB, MAP_POPULATE), megabytes * MB)
end

# The kernel does not search for a place for it.
def populate_in_place(megabytes)
  map_pages(megabytes * MB, MAP_POPULATE | MAP_FIXED, map_pages(megabytes * MB))
end

# Again and again, so that some tick comes during a call.
def lock(address, bytes)
  start = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
  libc(:mlock, address, bytes) while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < start + 0.2
end

def fill(address, bytes)
  libc(:memset, address, 1, bytes)
end

def refill(address, bytes)
  libc(:memset, address, 2, bytes)
end

def scan(address, bytes)
  libc(:memchr, address, 1, bytes)
end

def give_back(address, bytes)
  libc(:madvise, address, bytes, MADV_DONTNEED)
end

def leak_natively(megabytes)
  (megabytes * 50).times { libc(:memset, libc(:malloc, 20_000), 1, 20_000) }
end

# Ruby turns transparent huge pages off as it starts.
def fill_huge_pages(count)
  libc(:prctl, PR_SET_THP_DISABLE, 0, 0, 0, 0)
  address = (map_pages((count + 1) * HUGE_PAGE) + HUGE_PAGE - 1) & -HUGE_PAGE
  libc(:madvise, address, count * HUGE_PAGE, MADV_HUGEPAGE)
  libc(:memset, address, 1, count * HUGE_PAGE)
end

def read_from_kernel(megabytes)
  KEPT << File.binread('/dev/zero', megabytes * MB)
end

# The child answers with its pid and goes on obeying. The parent answers when the child has ended.
def hand_over
  child = fork
  child ? Process.wait(child) : Process.pid
end

require_relative 'puppet'
