#include <cstring>
#include <utility>

#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>

extern "C" {
#include "galmap/core/error.h"
#include "galmap/core/memory.h"
#include "parquet_encoder.h"
}

namespace
{

constexpr size_t ROW_GROUP_BYTES = 16 << 20;

void check_status(const arrow::Status &status)
{
    if (!status.ok())
        fatal("cannot encode Parquet: %s", status.ToString().c_str());
}

template <class Value> Value get_value(arrow::Result<Value> result)
{
    check_status(result.status());
    return std::move(result).ValueUnsafe();
}

/* Collects the bytes of the file until they are taken. */
class PartStream : public arrow::io::OutputStream
{
  public:
    arrow::Status Write(const void *bytes, int64_t size) override
    {
        if (part.size + size > capacity) {
            capacity = 2 * (part.size + size);
            part.bytes = static_cast<char *>(memory_resize(part.bytes, capacity, 1));
        }
        if (size > 0)
            std::memcpy(part.bytes + part.size, bytes, size);
        part.size += size;
        return arrow::Status::OK();
    }

    arrow::Result<int64_t> Tell() const override
    {
        return static_cast<int64_t>(part.offset + part.size);
    }

    arrow::Status Close() override
    {
        return arrow::Status::OK();
    }

    bool closed() const override
    {
        return false;
    }

    parquet_part take_part()
    {
        capacity = 0;
        return std::exchange(part, {nullptr, 0, part.offset + part.size});
    }

  private:
    parquet_part part = {};
    size_t capacity = 0;
};

std::shared_ptr<arrow::Array> create_array(const column &column, int64_t row_count)
{
    const auto width = static_cast<int64_t>(column.width);
    const auto *data = static_cast<const char *>(column.data);
    if (column.quantity.type == TYPE_TEXT) {
        arrow::StringBuilder builder;
        for (const char *text = data; text < data + row_count * width; text += width)
            check_status(builder.Append(std::string_view(text, strnlen(text, width))));
        return get_value(builder.Finish());
    }
    const auto &type = column.quantity.type == TYPE_INT64   ? arrow::int64()
                       : column.quantity.type == TYPE_FLOAT ? arrow::float32()
                                                            : arrow::float64();
    auto buffer = arrow::Buffer::Wrap(data, row_count * column_get_row_size(&column));
    auto values =
        arrow::MakeArray(arrow::ArrayData::Make(type, row_count * width, {nullptr, buffer}, 0));
    return width == 1 ? values
                      : get_value(arrow::FixedSizeListArray::FromArrays(
                            values, static_cast<int32_t>(width)));
}

} // namespace

struct parquet_encoder {
    std::shared_ptr<PartStream> stream = std::make_shared<PartStream>();
    std::shared_ptr<arrow::Schema> schema;
    std::unique_ptr<parquet::arrow::FileWriter> writer;
};

parquet_encoder *parquet_encoder_new(const table *schema, const char *metadata_json)
{
    /* These are the keys that astropy reads. */
    auto metadata = arrow::key_value_metadata({"table_meta_yaml"}, {metadata_json});
    arrow::FieldVector fields;
    size_t row_size = 0;
    for (size_t i = 0; i < schema->column_count; i++) {
        const column &column = schema->columns[i];
        const std::string name = column.quantity.name;
        fields.push_back(arrow::field(name, create_array(column, 0)->type(), false));
        if (column.quantity.type == TYPE_TEXT)
            metadata->Append("table::len::" + name, std::to_string(column.width));
        row_size += column_get_row_size(&column);
    }
    auto encoder = std::make_unique<parquet_encoder>();
    encoder->schema = arrow::schema(fields, metadata);
    /* Measured floats gain little from compression or a dictionary. */
    auto properties =
        parquet::WriterProperties::Builder()
            .disable_dictionary()
            ->compression(parquet::Compression::UNCOMPRESSED)
            ->max_row_group_length(static_cast<int64_t>(ROW_GROUP_BYTES / row_size) + 1)
            ->build();
    encoder->writer = get_value(parquet::arrow::FileWriter::Open(
        *encoder->schema, arrow::default_memory_pool(), encoder->stream, properties,
        parquet::ArrowWriterProperties::Builder().store_schema()->build()));
    return encoder.release();
}

parquet_part parquet_encode_rows(parquet_encoder *encoder, const table *batch)
{
    const auto row_count = static_cast<int64_t>(batch->row_count);
    arrow::ArrayVector arrays;
    for (size_t i = 0; i < batch->column_count; i++)
        arrays.push_back(create_array(batch->columns[i], row_count));
    check_status(encoder->writer->WriteRecordBatch(
        *arrow::RecordBatch::Make(encoder->schema, row_count, arrays)));
    return encoder->stream->take_part();
}

parquet_part parquet_encoder_finish(parquet_encoder *encoder)
{
    const std::unique_ptr<parquet_encoder> owner(encoder);
    check_status(encoder->writer->Close());
    return encoder->stream->take_part();
}
