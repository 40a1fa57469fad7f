# frozen_string_literal: true

# A price service that leaks in three ways, which docs/leaks.md finds. It ends after 100,000 requests and 450 MB.
# Usage: ruby examples/leak.rb [REQUESTS_A_SECOND]
require 'fiddle'

Request = Struct.new(:id, :sku, :quantity)

# Keeps its answers under the request, and no two requests are the same.
module Pricing
  @quotes = {}

  #: (Request) -> String
  def self.quote(request)
    @quotes[request.id] ||= "#{request.quantity} of #{request.sku} for #{request.quantity * 250} cents".ljust(1000)
  end
end

# Adds to one string, which is as old as the process.
module Audit
  JOURNAL = +''

  #: (String) -> void
  def self.note(page)
    JOURNAL << page.ljust(1500)
  end
end

# Takes memory from malloc, as a C extension does, and never frees it.
module Thumbnail
  PIXELS = 'x' * 100_000

  #: () -> void
  def self.draw
    Fiddle::Pointer.new(Fiddle.malloc(PIXELS.size))[0, PIXELS.size] = PIXELS
  end
end

# Allocates more objects than the others together, and keeps none.
module Page
  #: (String) -> String
  def self.render(quote)
    quote.split.map { |word| "<b>#{word.capitalize}</b>" }.join(' ')
  end
end

rate = Float(ARGV.fetch(0, 500))
puts "Serving as process #{Process.pid}"
$stdout.flush
100_000.times do |id|
  Audit.note(Page.render(Pricing.quote(Request.new(id, "SKU-#{id % 100}", 1 + (id % 9)))))
  next unless (id % 50).zero?

  Thumbnail.draw
  sleep 50 / rate
end
