# frozen_string_literal: true

# For Sidekiq's -r: the bookshop with two jobs, of which it enqueues one each every 0.3 s.
require 'rails'
require 'active_job/railtie'
require 'sidekiq/rails'
require_relative '../helper'
require_relative '../../../../examples/bookshop/config/environment'

# It waits for the partner.
class RateJob
  include Sidekiq::Job

  def perform(book_id)
    Carrier.rate(book_id)
  end
end

# An Active Job, which queries and computes.
class ModerationJob < ActiveJob::Base
  self.queue_adapter = :sidekiq

  def perform(book_id)
    Review.where(book_id: book_id).count(&:spam?)
  end
end

Sidekiq.configure_server do |config|
  config.on(:startup) do
    Thread.new do
      loop do
        RateJob.perform_async(7)
        ModerationJob.perform_later(7)
        sleep 0.3
      end
    end
    tell
  end
end
