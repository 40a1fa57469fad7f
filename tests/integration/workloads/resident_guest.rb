# frozen_string_literal: true

# Grows in several ways, and then forks a child that copies some of that.
require_relative 'helper'
require_relative 'resident_jobs'

sleep 1
churn(1)
truth = { keep: growth_of(:keep, 20), append: growth_of(:append, 20) }
Process.wait(fork do
  KEPT.first(10).each { |text| write_pages(text) }
  exit!(0)
end)
sleep 1
tell(truth.merge(write_pages: 10 * MB, churn: 0))
