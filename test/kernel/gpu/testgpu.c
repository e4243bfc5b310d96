// SPDX-License-Identifier: GPL-2.0
/*
 * A GPU with nothing but memory accounting, for testing against the real dmem
 * controller. It has the device numbers and the fdinfo of the first xe card.
 * Each write to /dev/dri/renderD128 is one command:
 *
 *   bind, unbind           register or unregister the region, as a rebind does
 *   alloc BYTES            charge the caller's cgroup until this file is closed
 *   alloc-in-worker BYTES  the same from a kernel worker, whose cgroup is the
 *                          root; xe's rebind worker restores evicted buffers so
 *   evict                  succeed if memory pressure could evict this charge
 */
#include <linux/cgroup_dmem.h>
#include <linux/device.h>
#include <linux/fs.h>
#include <linux/init.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/workqueue.h>

#define PCI_ADDRESS "0000:03:00.0"
#define DRM_MAJOR 226
#define RENDER_MINOR 128

struct buffer {
	struct dmem_cgroup_pool_state *pool;
	u64 bytes;
	int client_id;
};

struct charge_work {
	struct work_struct work;
	struct buffer *buffer;
	u64 bytes;
	int err;
};

static struct dmem_cgroup_region *region;
static atomic_t last_client_id;

static int charge_buffer(struct buffer *buffer, u64 bytes)
{
	if (!region || buffer->pool)
		return -EINVAL;
	/* The controller returns EAGAIN, which would make the Go runtime poll. */
	if (dmem_cgroup_try_charge(region, bytes, &buffer->pool, NULL))
		return -ENOSPC;
	buffer->bytes = bytes;
	return 0;
}

static void run_charge_work(struct work_struct *work)
{
	struct charge_work *charge = container_of(work, struct charge_work, work);

	charge->err = charge_buffer(charge->buffer, charge->bytes);
}

static int charge_buffer_in_worker(struct buffer *buffer, u64 bytes)
{
	struct charge_work charge = { .buffer = buffer, .bytes = bytes };

	INIT_WORK_ONSTACK(&charge.work, run_charge_work);
	schedule_work(&charge.work);
	flush_work(&charge.work);
	destroy_work_on_stack(&charge.work);
	return charge.err;
}

static int run_command(struct buffer *buffer, const char *command)
{
	static const struct dmem_cgroup_init arc_b580 = { .size = 12809404416ULL };
	bool hit_low;
	u64 bytes;

	if (sysfs_streq(command, "bind") && !region) {
		region = dmem_cgroup_register_region(&arc_b580, "drm/" PCI_ADDRESS "/vram0");
		return PTR_ERR_OR_ZERO(region);
	}
	if (sysfs_streq(command, "unbind") && region) {
		dmem_cgroup_unregister_region(region);
		region = NULL;
		return 0;
	}
	if (sscanf(command, "alloc-in-worker %llu", &bytes) == 1)
		return charge_buffer_in_worker(buffer, bytes);
	if (sscanf(command, "alloc %llu", &bytes) == 1)
		return charge_buffer(buffer, bytes);
	if (sysfs_streq(command, "evict") && buffer->pool)
		return dmem_cgroup_state_evict_valuable(NULL, buffer->pool, true, &hit_low) ? 0 : -EBUSY;
	return -EINVAL;
}

static ssize_t testgpu_write(struct file *file, const char __user *text, size_t length, loff_t *offset)
{
	char command[64] = {};

	if (length >= sizeof(command) || copy_from_user(command, text, length))
		return -EINVAL;
	return run_command(file->private_data, command) ?: length;
}

static int testgpu_open(struct inode *inode, struct file *file)
{
	struct buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);

	if (!buffer)
		return -ENOMEM;
	buffer->client_id = atomic_inc_return(&last_client_id);
	file->private_data = buffer;
	return 0;
}

static int testgpu_release(struct inode *inode, struct file *file)
{
	struct buffer *buffer = file->private_data;

	if (buffer->pool)
		dmem_cgroup_uncharge(buffer->pool, buffer->bytes);
	kfree(buffer);
	return 0;
}

/* Like xe, this reports a buffer under the file that owns it, whichever cgroup was charged. */
static void testgpu_show_fdinfo(struct seq_file *output, struct file *file)
{
	struct buffer *buffer = file->private_data;

	seq_puts(output, "drm-driver:\txe\n");
	seq_printf(output, "drm-client-id:\t%d\n", buffer->client_id);
	seq_puts(output, "drm-pdev:\t" PCI_ADDRESS "\n");
	seq_puts(output, "drm-total-gtt:\t0\ndrm-shared-gtt:\t0\ndrm-resident-gtt:\t0\n");
	seq_printf(output, "drm-total-vram0:\t%llu\n", buffer->bytes);
	seq_puts(output, "drm-shared-vram0:\t0\n");
	seq_printf(output, "drm-resident-vram0:\t%llu\n", buffer->bytes);
}

static const struct file_operations testgpu_operations = {
	.open = testgpu_open,
	.write = testgpu_write,
	.show_fdinfo = testgpu_show_fdinfo,
	.release = testgpu_release,
};

static const struct class testgpu_class = { .name = "testgpu" };

static int __init testgpu_init(void)
{
	int err;

	err = register_chrdev(DRM_MAJOR, "testgpu", &testgpu_operations);
	if (err)
		return err;
	err = class_register(&testgpu_class);
	if (err)
		return err;
	/* devtmpfs creates the node, and turns the exclamation mark into a slash. */
	return PTR_ERR_OR_ZERO(device_create(&testgpu_class, NULL, MKDEV(DRM_MAJOR, RENDER_MINOR), NULL,
					     "dri!renderD%d", RENDER_MINOR));
}
device_initcall(testgpu_init);
