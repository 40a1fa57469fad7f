# frozen_string_literal: true

# Repeats one job of a real gem, which lets it keep step with the collector. Usage: gem_loops.rb JOB ROUNDS
# Every twenty rounds allocate the same.
require 'erb'
require 'json'
require 'yaml'

BOOKS = Array.new(10) { |n| { 'title' => "Fish #{n}" * n, 'price' => n * 3.5, 'tags' => %w[a b c] * n } }
LETTER = ['From: Ann <ann@example.org>', 'To: Bo <bo@example.org>, cy@example.org', 'Subject: Your order of fish',
          'Date: Tue, 1 Jul 2003 10:52:37 +0200', 'Message-ID: <a1@example.org>',
          'Content-Type: text/plain; charset=UTF-8', '', *['Some text here.'] * 20].join("\r\n")

if ARGV[0] == 'mail'
  # Debian's, which is plain Ruby and so suits any release.
  $LOAD_PATH.push('/usr/lib/ruby/vendor_ruby', *Dir['/usr/share/rubygems-integration/all/gems/mini_mime-*/lib'])
  require 'mail'
end

def mail(_round)
  Mail.new(LETTER).encoded
end

def yaml(_round)
  YAML.safe_load(YAML.dump(BOOKS))
end

# Stretches of three kinds of work, each about as long as the gap between two of the probe's windows.
def phases(round)
  random = Random.new(round % 20)
  case random.rand(3)
  when 0 then random.rand(30).times { yaml(round) }
  when 1 then random.rand(750).times { JSON.parse(JSON.generate(BOOKS)) }
  else random.rand(500).times { ERB.new('<% 3.times do |i| %>a <%= i %><% end %>').src }
  end
end

# Steady work, with a rare stretch of another kind that one or two windows see.
def bursts(round)
  return 20.times { yaml(round) } unless round % 20 == 15

  6000.times { ERB.new('<% 3.times do |i| %>a <%= i %><% end %>').src }
end

def work(job, rounds)
  rounds.times { |round| send(job, round) }
end

3.times { |round| send(ARGV[0], round) }
require_relative 'await_all_probes'
work(ARGV[0], Integer(ARGV[1]))
