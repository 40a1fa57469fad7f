# frozen_string_literal: true

# A fixed job in the liquid gem, of which Storefront#receipt takes a tenth. The working folder's file "scales" has two
# factors: for the work of every method, and for that of Storefront#receipt alone.
require 'liquid'

# Parses and renders a shop's pages.
class Storefront
  BOOKS = { 'books' => Array.new(20) { |n| { 'title' => "Fish & chips, part #{n}", 'price' => n * 3 } } }.freeze
  LISTING = '{% for b in books %}{{ b.title | escape | upcase }} {{ b.price | times: 1.2 | round: 2 }}{% endfor %}'
  RECEIPT = '{% for b in books limit: 4 %}{% if b.price > 3 %}{{ b.title | truncate: 12 }}{% endif %}{% endfor %}'

  def initialize
    @listing = Liquid::Template.parse(LISTING)
    @receipt = Liquid::Template.parse(RECEIPT)
  end

  def compile(count)
    count.times { Liquid::Template.parse(LISTING + RECEIPT) }
  end

  def listing(count)
    count.times { @listing.render!(BOOKS) }
  end

  def receipt(count)
    count.times { @receipt.render!(BOOKS) }
  end
end

everything, receipt = File.read('scales').split.map(&:to_f)
storefront = Storefront.new
20.times do
  storefront.compile((40 * everything).round)
  storefront.listing((20 * everything).round)
  storefront.receipt((60 * everything * receipt).round)
end
