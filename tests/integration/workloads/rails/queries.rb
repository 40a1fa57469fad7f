# frozen_string_literal: true

# Each method of Queries sends a statement that makes the database at DATABASE_URL sleep. All its data has "s3cret" or
# 424242 in it.
require 'logger'
require 'active_record'

ActiveRecord::Base.establish_connection(ENV.fetch('DATABASE_URL'))
DATABASE = ActiveRecord::Base.connection
POSTGRESQL = DATABASE.adapter_name == 'PostgreSQL'
SLEEP = POSTGRESQL ? 'pg_sleep' : 'SLEEP'
SQLITE = DATABASE.adapter_name == 'SQLite'
ESCAPED = SQLITE ? "'\\', ' s3cret '" : "#{'E' if POSTGRESQL}'\\' s3cret \\''"
if SQLITE
  DATABASE.raw_connection.create_function(SLEEP, 1) { |call, seconds| call.result = sleep(seconds) }
  DATABASE.execute("CREATE VIEW accounts AS SELECT 1 AS id, SLEEP(0.03) || '' AS email")
else
  DATABASE.execute("CREATE OR REPLACE VIEW accounts AS SELECT 1 AS id, CONCAT(#{SLEEP}(0.03), '') AS email")
end

class Account < ActiveRecord::Base; end
# Active Record asks for these at their first use.
Account.columns
Account.primary_key
DATABASE.schema_search_path if POSTGRESQL

# One method for each form that data can take in a statement.
module Queries
  class << self
    def prepared
      Account.where(email: 's3cret').limit(424_242).to_a
    end

    def unprepared
      DATABASE.unprepared_statement { Account.where(email: 's3cret').limit(424_242).to_a }
    end

    def listed
      (2..4).each { |count| Account.where(email: Array.new(count) { |index| "s3cret#{index}" }).count }
    end

    def tagged
      Account.where('email = ?', 's3cret').annotate("user='s3cret'").to_a
    end

    def quoted
      DATABASE.execute("SELECT #{SLEEP}(0.03), #{POSTGRESQL ? '$a$s3cret$a$' : '"s3cret"'} AS a, -424242.5 AS b")
    end

    def escaped
      DATABASE.execute("SELECT #{SLEEP}(0.03), #{ESCAPED} AS a")
    end

    def long
      DATABASE.execute("SELECT #{SLEEP}(0.03) AS a, '#{'s3cret ' * 100_000}' AS b")
    end

    def binary
      DATABASE.execute("SELECT #{SLEEP}(0.03) AS a, 'é s3cret' AS b".b)
    end

    # The second byte of this character is that of a backslash.
    def shift_jis
      DATABASE.execute("SELECT #{SLEEP}(0.03) AS a, 's3cret 表' AS b, 's3cret' AS c".encode('Shift_JIS'))
    end

    def utf16
      DATABASE.execute("SELECT #{SLEEP}(0.03) AS a, 's3cret' AS b".encode('UTF-16LE'))
    end

    def in_transaction
      Account.transaction do
        DATABASE.execute("SELECT #{SLEEP}(0.03)")
        outside_any_statement
      end
    end

    def outside_any_statement
      sleep 0.03
    end

    def run_all
      %i[prepared unprepared listed tagged quoted escaped long binary shift_jis in_transaction].each { send(_1) }
      nil
    end
  end
end
