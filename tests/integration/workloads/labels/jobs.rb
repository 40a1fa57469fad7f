# frozen_string_literal: true

# Runs Sidekiq until it has done its own jobs and Active Job's. It needs REDIS_URL.
require_relative 'marks'
%w[logger rails active_job sidekiq sidekiq/cli sidekiq/rails].each { |name| require name }

DONE = Queue.new
ActiveJob::Base.logger = Logger.new(nil)
ActiveJob::Base.queue_adapter = :sidekiq

module Billing
  # Sidekiq's own kind.
  class Charge
    include Sidekiq::Worker

    def perform(_card)
      DONE << inside('Billing::Charge') { work }
    end
  end
end

# Reaches Sidekiq in a wrapper.
class DigestJob < ActiveJob::Base
  def perform(_address)
    DONE << inside('DigestJob') { work }
  end
end

# Runs with no queue.
class InlineJob < ActiveJob::Base
  def perform
    inside('InlineJob') { work }
  end
end

File.write('app.rb', '')
Sidekiq::CLI.instance.parse(%w[-r ./app.rb -c 3 -e production])
20.times { Billing::Charge.perform_async('secret') && DigestJob.perform_later('secret') && InlineJob.perform_now }
Thread.new do
  40.times { DONE.pop }
  tell(%w[Billing::Charge DigestJob InlineJob])
  exit!(0)
end
Sidekiq::CLI.instance.run
